"""Text in and out, and writing files so that an interruption leaves the old ones whole."""

import contextlib
import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import chardet

from ..subnets.errors import DataError

# A table has too little prose to tell more code pages apart: left free, the detector takes °C for Thai or Chinese.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_EXAMINED = 16 << 20  # bytes. To examine all of a large log would take half as long as to parse it


def decoded(path: Path, encoding: str | None = None, notes: list[str] | None = None) -> str:
    """A file's text, in the stated `encoding` or else in the one that chardet finds among Unicode and Windows-1252."""
    content = path.read_bytes()
    found = encoding or chardet.detect(content, max_bytes=_EXAMINED, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise DataError("It is not text. Workbooks, Parquet and MATLAB files need their usual file name ending.")
    if notes is not None and not encoding and found == "Windows-1252":
        notes.append("The text is read as Windows-1252. If names look garbled, set encoding=, as to cp932 or cp1251.")
    try:
        return content.decode("utf-8" if found == "ascii" and not encoding else found)
    except LookupError:
        raise DataError(f"{found!r} is not the name of an encoding, as 'utf-8' and 'cp932' are.") from None
    except UnicodeError as error:
        advice = "Find out how it was saved" if encoding else "Save it as UTF-8, or set encoding= to its own"
        raise DataError(f"It is not text in {found} ({error}). {advice}.") from None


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
