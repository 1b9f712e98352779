"""A running controller's state as a file: JSON and arrays in a zip, with no pickle.

Format 2 has three parts, which are restored apart:

- `settings`: what the operator has set, and what the project said at the time;
- `instruments`: what has been learned of each sensor and actuator, by name;
- `estimate`: the estimator's state and the last plan, which only suit the model that `identity` stands for.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..plants.files import write
from ..subnets import CalandriaError

FORMAT = 2
State = dict[str, Any]


def write_state(path: str | os.PathLike[str], state: State) -> None:
    arrays, buffer = [], io.BytesIO()

    def stored(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(value)
        return {"": len(arrays) - 1}  # no signal has that name

    description = json.dumps({"format": FORMAT, **state}, default=stored).encode()
    np.savez(buffer, *arrays, description=np.frombuffer(description, np.uint8))
    write(path, buffer.getvalue())


def read_state(path: str | os.PathLike[str], migrate: Callable[[State], State]) -> State:
    """`migrate` turns a state of format 1 into the present one."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            text = archive["description"].tobytes()
            state = json.loads(text, object_hook=lambda table: archive[f"arr_{table['']}"] if "" in table else table)
            version = state["format"]
    except FileNotFoundError:
        raise CalandriaError(f"There is no saved state {path}.") from None
    except (ValueError, LookupError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise CalandriaError(
            f"{path} is damaged, or is not a controller's state ({error}). Start without it."
        ) from None
    if version not in (1, FORMAT):
        raise CalandriaError(f"{path} has format {version}, which is from a newer release. Upgrade Calandria.")
    return migrate(state) if version == 1 else state
