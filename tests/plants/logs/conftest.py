import pytest
from calandria.plants import read_log


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read a log from its text, its bytes or its lines; or from a function that writes it to a path."""
    folder = tmp_path_factory.mktemp("logs")

    def read(content, name="log.csv", **options):
        path = folder / name
        if callable(content):
            content(path)
        else:
            content = "\n".join(content) if isinstance(content, list) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path, **options)

    return read
