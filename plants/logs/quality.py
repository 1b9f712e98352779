"""Which readings to distrust: those that a quality flag condemns, and codes such as -9999 that stand for no reading.

`is_good`, `flagged_tag` and `is_sentinel` judge one cell, name or number, so that a live row follows the same rules
as a log. The other functions apply them to whole columns.
"""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from ...subnets.arrays import Flags, Floats
from .cells import MAX_READING

Flag = str | float

_GOOD = re.compile(r"(?i)(opc_quality_)?good.*|g|ok|valid|normal|true|yes|gut|bon(ne)?|bue?n[oa]|buon[oa]|bo[am]|goed")
_BAD = re.compile(
    r"(?i).*(bad|uncertain|questionable|doubtful|suspect|invalid|fail|fault|error|stale|timeout|missing).*"
    r"|[bdeimnqsux?]|nok|false|no|schlecht|mauvaise?|mal[oa]"
)
_VERDICT = re.compile(r"(?i)(opc_quality_)?(good|bad|uncertain|questionable).*|gut|schlecht|[gbuq]")
OPC_DA = {*range(36), *range(64, 92), *range(192, 196), *range(216, 220)}  # bad, uncertain, good and overridden
_WORD = (
    r"(?P<word>(?:opc|data)?[ _]?(?:qual(?:ity|ität|ité|ità|idade)?|calidad|güte|kwaliteit|kvalitet|status)"
    r"(?:[ _]?(?:code|flag))?"
    r"|(?:is)?[ _]?(?:valid|good)|validity|(?:qc[ _]?)?flags?|q[acf]?)"
)
_BARE = re.compile(rf"(?i)_?{_WORD}(?:[._ ]?\d*)_*")
_AFTER = re.compile(rf"(?i)(?P<stem>.+?)(?:[\W_]+|(?-i:(?=[A-Z][a-z]))){_WORD}[)\]]?")
_BEFORE = re.compile(rf"(?i){_WORD}[\W_]+(?:of )?(?P<stem>.+?)[)\]]?")
_READING = r"[\W_]*(value|val|pv|cv|v|wert)\W?"
_TIME = re.compile(r"(?i)_?(date ?)?(time ?(stamp)?|date|ts?)( ?[(\[].*)?")

_NINES = [float("9" * whole + "." + "9" * decimals) for whole in range(3, 11) for decimals in range(4)]
# Compared in single precision, in which many loggers store them.
_NEGATIVE_CODES = -np.array([*_NINES, 99.9, 99.99, 999.25, 6999, 7999, 8888, 2**15 - 1, 2**15, 2**31], np.float32)
# These are also plausible readings, so they need the other readings to speak against them.
_DOUBTFUL_CODES = np.array([*_NINES, -99, -3276.8, 3276.7, 6553.5, 2**15 - 1, 2**16 - 1, 2**31, 2**32], np.float32)
_CODES = np.concatenate([_NEGATIVE_CODES, _DOUBTFUL_CODES])


def flag_code(flag: Flag) -> int | None:
    """The whole number that a flag holds, in decimal or hexadecimal, or None for a word."""
    text = str(flag).strip().lower()
    if re.fullmatch(r"(0x|16#)[0-9a-f]{1,8}", text):
        return int(text.replace("16#", "0x"), 16)
    match = re.fullmatch(r"([+-]?\d{1,10})([.,]0*)?", text)
    return int(match[1]) if match else None


def is_good(flag: Flag | None, *, zero_is_good: bool = False) -> bool:
    """Whether one quality flag says that its reading is good.

    Good are an empty flag, words such as ``Good``, ``G``, ``OK`` and ``true``, the OPC DA and PROFIBUS codes from 128
    to 255, and OPC UA codes of good severity. Any other word or code is not, so an uncertain reading is not used.

    The standards disagree about 0. It is bad in OPC DA and as a validity bit, where 1 is good. With `zero_is_good` it
    is OPC UA's ``Good``, or an error bit that is clear.
    """
    text = "" if flag is None or flag != flag else str(flag).strip()
    code = flag_code(text)
    if code is None:
        return not text or bool(_GOOD.fullmatch(text))
    if code in (0, 1):
        return (code == 0) == zero_is_good
    if 0 < code < 2**16:  # the upper byte of an OPC DA code is the vendor's own
        return 128 <= code < 256 or code & 0xC0 == 0xC0
    return 0 < code < 2**30


def says_quality(flags: Collection[Flag]) -> bool:
    """Whether the distinct cells of a column can only be quality flags: Good and Bad, G and B, or OPC DA's codes."""
    words = [str(flag).strip() for flag in flags]
    codes = set(map(flag_code, words))
    if None not in codes:
        return 192 in codes and codes <= OPC_DA
    verdicts = [word for word in words if _VERDICT.fullmatch(word)]
    # A letter may be anything, unless all the cells are such verdicts.
    return any(is_good(word) and (len(word) > 1 or verdicts == words) for word in verdicts)


def flag_word(name: str) -> str | None:
    """The word that marks `name` as a column of flags, such as ``quality`` in ``TT1.Quality``, or None."""
    match = _BARE.fullmatch(name) or _AFTER.fullmatch(name) or _BEFORE.fullmatch(name)
    return match["word"].lower().strip(" _") if match else None


def is_bare_flag(name: str) -> bool:
    """Whether `name` is a word such as ``Quality`` that names no tag."""
    return bool(_BARE.fullmatch(name))


def flagged_tag(name: str, names: Sequence[str]) -> str | None:
    """The column among `names`, in the table's order, whose quality flag the column `name` would be; or None.

    ``TT1.Quality``, ``TT1_Q`` and ``Status TT1`` belong to ``TT1``, or else to ``TT1.Value`` or ``TT1.PV``. A bare
    ``Quality`` belongs to the tag on its left, or on its right in a table that begins with a flag.

    This judges the name alone. ``Pump.Status`` may also hold the states of a pump, which only its cells can tell.
    """
    for pattern in (_AFTER, _BEFORE):
        if match := pattern.fullmatch(name):
            for ending in ("", _READING):
                spelling = re.compile(re.escape(match["stem"]) + ending, re.IGNORECASE)
                if tag := next((other for other in names if spelling.fullmatch(other)), None):
                    return tag
    order = [other for other in names if not _TIME.fullmatch(other)]
    if not is_bare_flag(name) or name not in order:
        return None
    place = order.index(name) + (1 if is_bare_flag(order[0]) else -1)
    return order[place] if place < len(order) and not is_bare_flag(order[place]) else None


def is_sentinel(value: float, low: float = math.nan, high: float = math.nan) -> bool:
    """Whether `value` is a logger's code for no reading. `low` and `high` span the signal's real readings, if known.

    A size of 1e30 or more always is one. A negative code, such as -9999, -999.25 or -32768, is one unless the real
    readings come within a tenth of it. The codes that could well be readings, such as 9999, 32767 or -99, are
    sentinels only at more than three times the size of any real reading, or if they alone are negative.
    """
    if abs(value) >= MAX_READING:
        return True
    if np.float32(value) in _NEGATIVE_CODES:
        return not low <= 0.9 * value
    return np.float32(value) in _DOUBTFUL_CODES and (value < 0 <= low or abs(value) > 3 * max(abs(low), abs(high)))


def sentinels(values: Floats) -> Flags | None:
    """Where a signal holds sentinels, or None if it holds none. `values` are all below `MAX_READING` in size."""
    # A sentinel lies outside the real readings, so the extremes tell whether there can be one.
    extremes = np.array([np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)], np.float32)
    if not np.isin(extremes, _CODES).any():
        return None
    is_code = np.isin(values.astype(np.float32), _CODES)
    real = values[~is_code & np.isfinite(values)]
    # Beside nothing but zeros, 999 or 65535 is the full scale of an output that is switched on and off.
    span = (real.min(), real.max()) if real.any() else ()
    found = np.isin(values, [code for code in np.unique(values[is_code]) if is_sentinel(code, *span)])
    return found if found.any() else None


def good_flags(flags: Collection[Flag], word: str) -> list[Flag] | None:
    """Those of a column's distinct `flags` that say good, or None if they follow no convention that is known.

    `word` is the `flag_word` of the column's name.
    """
    codes = {flag: code for flag in flags if (code := flag_code(flag)) is not None}
    if len(codes) < len(flags):
        words = [str(flag).strip() for flag in flags]
        # A column that is filled only where something is wrong has no word for good.
        is_known = any(map(_GOOD.fullmatch, words)) or all(map(_BAD.fullmatch, words)) or 192 in codes.values()
        return [flag for flag in flags if is_good(flag)] if is_known else None
    whole = set(codes.values())
    # OPC HDA and some vendors put bits of their own above OPC DA's byte.
    if any(code in (128, 216) or code & 0xFF == 192 for code in whole):
        return [flag for flag, code in codes.items() if 128 <= code < 256 or code & 0xC0 == 0xC0]
    if "valid" in word or "good" in word:
        return [flag for flag in flags if is_good(flag)] if 1 in whole or whole == {0} else None
    if any(whole) and all(code == 0 or abs(code) >= 2**16 for code in whole):
        return [flag for flag in flags if is_good(flag, zero_is_good=True)]
    return None
