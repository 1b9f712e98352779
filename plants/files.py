"""Text in and out, and writing files so that an interruption leaves the old ones whole."""

import contextlib
import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from ..subnets.errors import DataError

# Left free, the detector takes a Western European file for Urdu, and °C for a Chinese character.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le"]


def decoded(path: Path, encoding: str | None = None) -> str:
    allowed = [encoding] if encoding else _ENCODINGS
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=allowed, threshold=1, preemptive_behaviour=False
    )
    if not matches:
        raise DataError(f"It is not text in {encoding or 'a usual encoding'}. Save it as UTF-8, or set encoding=.")
    # A table has too little prose to be judged by, so valid UTF-8 comes before the detector's own ranking.
    return str(
        min(
            matches,
            key=lambda match: (
                "\0" in str(match)[:99],
                match.encoding not in ("utf_8", "cp1252"),
                match.encoding != "utf_8",
            ),
        )
    )


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or np.ndim(value):
        return [_plain(item) for item in value]
    if callable(value):
        return {"function": name_of(value)}
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: Any) -> str:
    """Strict JSON, in which NaN and infinity are null, and a function is its name."""
    return json.dumps(_plain(value), indent=1, default=str)


def as_csv(frame: pd.DataFrame) -> str:
    """As `read_log` reads it, with units in the names. Text that a spreadsheet would run gets an apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell

    units = frame.attrs.get("units", {})
    frame = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(inert))
    frame = frame.rename(columns=lambda name: inert(f"{name} ({units[name]})" if units.get(name) else name))
    if isinstance(frame.index, pd.TimedeltaIndex):
        frame = frame.set_axis(frame.index.total_seconds().rename("time (s)"))
    return frame.rename(index=inert if frame.index.dtype == "str" else None, columns=str).to_csv(
        index_label=frame.index.name or "row", lineterminator="\n"
    )


def write(path: str | os.PathLike[str], content: str | bytes) -> Path:
    """Write beside `path`, then rename. Text is UTF-8."""
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:  # which would name the partial file, or none
        remedy = "Check the free space and your rights, and that no other program has it open"
        raise OSError(error.errno, f"Cannot write {path} ({error.strerror}), so it is as it was. {remedy}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
    return Path(path)
