"""`read_log`: a file as it was exported, to a frame of signals over time."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from ...subnets.errors import CalandriaError, DataError, require_known
from ..keywords import keywords_of
from .assembly import assembled
from .findings import Findings
from .formats import read_sections
from .layout import split_unit
from .options import Options

MAX_BYTES = 2 << 30


def read_log(
    path: str | os.PathLike[str],
    *,
    time: str | Literal[False] | None = None,
    dayfirst: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    separator: str | None = None,
    names: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    quality: Sequence[str | int] | Literal[False] | None = None,
    sentinels: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Read delimited text, a workbook, Parquet or a MATLAB file. Apart from `columns`, options are for ambiguous files.

    Parameters
    ----------
    time
        The column that is the clock, or False to number the rows.
    dayfirst
        Whether 01/02/2026 is the first of February.
    decimal, separator, sheet, encoding
        The decimal mark, the character between fields, a workbook's sheet, and a name that `bytes.decode` takes.
    names
        A name for every column, time included, in place of the header.
    columns
        The signals to read, by the names that they have in the result. By default, all that can be read.
    quality
        The quality flags that mean good, or False to read the columns of flags as ordinary signals.
    sentinels
        The numbers that stand for no reading, in place of the usual ones such as -9999.

    Returns
    -------
    A frame whose index holds dates, elapsed time, or row numbers where the file has no time. Signals are floats, with
    NaN for no reading; tags of states stay text. Rows stay as they were logged: `prepare` puts them on an even grid.
    In its ``attrs``, ``"units"`` has the units, ``"notes"`` says what was decided, ``"discarded"`` counts each
    signal's distrusted readings, and ``"left_out"`` has the reason for each column that is not in the frame.
    """
    path = Path(path)
    try:
        require_known([decimal], [None, ".", ","], "a decimal mark")
        if separator is not None and len(separator) != 1:
            raise DataError(f"separator must be one character, not {separator!r}.")
        for option, value in {"names": names, "columns": columns, "quality": quality, "sentinels": sentinels}.items():
            if isinstance(value, str | int | float) and not (option == "quality" and value is False):
                raise DataError(f"{option} must be a list, such as [{value!r}].")
        if not path.is_file():
            raise DataError("There is no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"It is larger than the limit of {MAX_BYTES >> 30} GiB. Export it in parts.")
        options = Options(time, dayfirst, decimal, separator, names, sheet, encoding, columns, quality, sentinels)
        return _log(path, options)
    except CalandriaError as error:
        raise DataError(f"{path}: {error}") from None


READING = keywords_of(read_log, {"path"})
"""Its options, with their types."""


def _log(path: Path, options: Options) -> pd.DataFrame:
    findings = Findings()
    log = assembled(read_sections(path, options, findings.notes), findings)
    units = log.attrs["units"]
    if options.columns is not None:
        log = log[_chosen(options.columns, log, findings)]
    if not log.shape[1]:
        advice = options.advice(separator="If the columns were not told apart, set separator=.")
        raise DataError(next(iter(findings.damaged.values()), f"There is no signal beside the time column.{advice}"))
    if not isinstance(log.index, pd.RangeIndex):
        log.index.name = "time"
        if (log.index[1:] < log.index[:-1]).sum() > (log.index[1:] > log.index[:-1]).sum():
            log = log.iloc[::-1]
            findings.notes.append("The newest row came first, so the order is reversed.")
    log.attrs = {
        "source": path.name,
        "units": {name: units[name] for name in log if name in units},
        "notes": findings.summary(),
        "discarded": dict(sum(findings.discarded.values(), Counter())),
        "left_out": findings.left_out(),
    }
    return log


def _chosen(columns: Sequence[str], log: pd.DataFrame, findings: Findings) -> list[str]:
    """The signals that `columns=` asks for."""
    names = list(dict.fromkeys(name if name in log else split_unit(name)[0] for name in columns))
    for name in names:
        if name in findings.damaged:
            raise DataError(findings.damaged[name])
    if not names:
        raise DataError("columns names no signal.")
    require_known(names, [*log, *findings.unread], "a signal of the file, apart from its clock")
    return names
