import json
import subprocess
import sys
import zipfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller
from calandria.plants import Plant, files, load, storage
from calandria.subnets import ARX, CalandriaError, Dense, Local, Physics
from hypothesis import given
from hypothesis import strategies as st

FIXTURE = Path(__file__).parent.parent / "data" / "format-1.cal"


def tagged(log):
    log = log.rename(columns={"u": "FIC-1.PV"}).assign(c=log["a"] * log["b"], e=log["b"].rolling(3, 1).mean())
    log["x-y"], log["f"] = log["a"] ** 2, log["b"] + 1
    log.attrs["units"] = {"FIC-1.PV": "m³/h", "a": "°C"}
    return log


@pytest.fixture(scope="module")
def model(nonlinear_log):
    blocks = {
        "a": Local(["u"], lags=[1, 3]),
        "lagging": Physics("k * (a - lagging)", params={"k": 0.2}, initial=0),
        "b": Physics("gain * lagging", params={"gain": 1.0}, algebraic=True),
        ("c", "f"): Dense({"a * b": [0], "x-y": 1}, hidden=2),
        "e": ARX(["b"]),
    }
    plant = Plant(blocks, dt="2min", signals={"u": "FIC-1.PV"})
    return plant.fit(tagged(nonlinear_log(200)), iterations=3, restarts=1)


def test_a_saved_model_predicts_identically_in_a_new_process(model, nonlinear_log, tmp_path):
    log = tagged(nonlinear_log(50, seed=1))
    model.save(tmp_path / "model.cal")
    log.to_parquet(tmp_path / "log.parquet")
    script = "import pandas as pd; from calandria.plants import load; "
    script += "load('model.cal').simulate(pd.read_parquet('log.parquet')).to_parquet('run.parquet')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "run.parquet"), model.simulate(log), check_exact=True)


def test_nothing_is_lost(model, tmp_path):
    model.save(tmp_path / "first.cal")
    loaded = load(tmp_path / "first.cal")
    assert (loaded.plant, loaded.inputs, loaded.noise) == (model.plant, model.inputs, model.noise)
    assert (loaded.units["u"], len(loaded.data_hash), loaded.system.scales) == ("m³/h", 64, model.system.scales)
    pd.testing.assert_frame_equal(loaded.history, model.history)


def test_a_format_1_file_still_opens_and_controls():
    """Its ARX block was fitted to y[t] = 3 + 0.8 y[t-1] + 0.5 u[t-1] - 0.3 d[t-2], and its physics follows y."""
    model = load(FIXTURE)
    rest = model.steady_state({"u": 0.4, "d": 1})
    np.testing.assert_allclose(rest[["y", "slow"]], 14.5)
    assert rest["square"] == pytest.approx(0.16, abs=0.01)
    assert (model.units["y"], model.plant.signals["u"]) == ("°C", "FIC-101.PV")
    move = Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=14.5)}).step(rest)
    assert move.inputs["u"] == pytest.approx(0.4, abs=1e-4)


def test_a_function_is_stored_by_name_and_passed_again(tmp_path):
    def drain(level, k):
        return -k * jnp.sqrt(level)

    Plant({"level": Physics(drain, params={"k": 0.1})}).as_designed({"level": 1.0}).save(tmp_path / "tank.cal")
    with pytest.raises(CalandriaError, match=r"code=\[drain\]"):
        load(tmp_path / "tank.cal")
    run = load(tmp_path / "tank.cal", code=[drain]).simulate(pd.DataFrame({"level": [1.0] * 5}))
    np.testing.assert_allclose(run["level"], (1 - 0.05 * np.arange(5)) ** 2, rtol=1e-6)


def edited(path, change):
    with zipfile.ZipFile(FIXTURE) as old, zipfile.ZipFile(path, "w") as new:
        description = json.loads(old.read("model.json"))
        change(description)
        for name in old.namelist():
            new.writestr(name, json.dumps(description) if name == "model.json" else old.read(name))
    return path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.update(format=2, written_by="calandria 9.0"), "from calandria 9.0.*Upgrade"),
        (lambda d: d.pop("scales"), "damaged"),
        (lambda d: d["scales"].pop("y"), "damaged"),
        (lambda d: d["blocks"][0].update(feedback=[1, 2]), "does not suit"),
        (lambda d: d["blocks"][1].update(equation="__import__('os').getcwd()"), "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(tmp_path, change, words):
    with pytest.raises(storage.ModelFileError, match=words):
        load(edited(tmp_path / "model.cal", change))


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, place, cut):
    whole, path = FIXTURE.read_bytes(), tmp_path_factory.mktemp("damaged") / "model.cal"
    i = int(place * len(whole))
    path.write_bytes(whole[:i] if cut else whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :])
    try:
        loaded = load(path)
    except storage.ModelFileError:
        return
    np.testing.assert_array_equal(loaded.system.theta, load(FIXTURE).system.theta)


def test_a_file_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 1000)
    with pytest.raises(storage.ModelFileError, match="limit"):
        load(FIXTURE)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_save_leaves_the_earlier_file_whole(model, tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (tmp_path / "model.cal").write_bytes(b"earlier")
    monkeypatch.setattr(files.os, "fsync", fail)
    with pytest.raises(type(failure)):
        model.save(tmp_path / "model.cal")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model.cal", b"earlier")]
