import shutil

import casadi
import pytest
from calandria.mpc.lowered.native import native
from calandria.subnets import CalandriaError

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
X = casadi.SX.sym("x")
FUNCTION = casadi.Function("step", [X], [X**2 + 1])


def use_cache(monkeypatch, folder):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: folder)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_library_is_built_again(kept, tmp_path_factory, monkeypatch):
    sound, damaged = tmp_path_factory.mktemp("sound"), tmp_path_factory.mktemp("damaged")
    use_cache(monkeypatch, sound)
    native(FUNCTION)
    # The damage is done to a copy, since this process has the original mapped into its memory.
    [library] = sound.iterdir()
    (damaged / library.name).write_bytes(library.read_bytes()[: int(kept * library.stat().st_size)])
    use_cache(monkeypatch, damaged)
    assert float(native(FUNCTION)(3)) == 10
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    assert float(native(FUNCTION)(2)) == 5  # from the cache, as there is no compiler now


def test_a_cache_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    use_cache(monkeypatch, tmp_path / "file" / "cache")
    with pytest.raises(CalandriaError, match="cannot be stored in"):
        native(FUNCTION)
