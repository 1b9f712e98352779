"""A running controller's state as a file: JSON and arrays in a zip, with no pickle."""

import io
import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from ..plants.files import write
from ..subnets import CalandriaError

FORMAT = 1


def write_state(path: str | os.PathLike[str], state: dict[str, Any]) -> None:
    arrays, buffer = [], io.BytesIO()

    def stored(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(value)
        return {"": len(arrays) - 1}  # no signal has that name

    description = json.dumps({"format": FORMAT, **state}, default=stored).encode()
    np.savez(buffer, *arrays, description=np.frombuffer(description, np.uint8))
    write(path, buffer.getvalue())


def read_state(path: str | os.PathLike[str], identity: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            text = archive["description"].tobytes()
            state = json.loads(text, object_hook=lambda table: archive[f"arr_{table['']}"] if "" in table else table)
            is_ours = state["format"] == FORMAT and state["identity"] == identity
    except FileNotFoundError:
        raise CalandriaError(f"There is no saved state {path}.") from None
    except (ValueError, LookupError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise CalandriaError(
            f"{path} is damaged, or is not a controller's state ({error}). Start without it."
        ) from None
    if not is_ours:
        raise CalandriaError(f"{path} was saved with another model, variables or horizon. Start without it.")
    return state
