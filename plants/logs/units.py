"""Whether the logs of a plant agree about its signals' units."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import pandas as pd

from ...subnets.errors import DataError

# Other spellings of one unit, after letter case, spaces and superscripts are taken out.
_SPELLINGS = {
    r"(°|º|deg(rees?)?\.?|grad|o)(?=[cfk]$)": "",
    r"celsius": "c",
    r"fahrenheit": "f",
    r"pct|percent": "%",
    r"\b(hrs?|hours?)\b": "h",
    r"\b(secs?|seconds?)\b": "s",
    r"\b(mins|minutes?)\b": "min",
    r"\b(lit(re|er)s?|ltr)\b": "l",
    r"^lpm$": "l/min",
    r"^tph$": "t/h",
    r"^(1/min|min-1|u/min|r/min)$": "rpm",
    r"μ": "u",
    r"[\^*]": "",
}


def _normal(unit: str) -> str:
    unit = "".join(unicodedata.normalize("NFKC", unit).split())
    # Letter case matters only in the prefix: mW and MW. A historian's capitals, as in ML or MBAR, say nothing.
    unit = re.sub(r"^M(?=(W|Pa|J|Hz|Wh)\b)", "mega", unit).lower()
    for pattern, replacement in _SPELLINGS.items():
        unit = re.sub(pattern, replacement, unit)
    return unit


def same_unit(one: str, other: str) -> bool:
    """Whether two spellings, such as ``°C`` and ``degC``, are one unit. A unit that is not given fits any."""
    return not one or not other or _normal(one) == _normal(other)


def common_units(logs: Iterable[pd.DataFrame], names: Collection[str]) -> dict[str, str]:
    """The units of the `logs`' signals. Refuses those of the `names` that the logs give in different units."""
    units: dict[str, str] = {}
    sources: dict[str, str] = {}
    for i, log in enumerate(logs, start=1):
        source = log.attrs.get("source", f"log {i}")
        for name, unit in log.attrs.get("units", {}).items():
            if name in names and not same_unit(units.get(name, ""), unit):
                raise DataError(
                    f"{name!r} is in {units[name]} in {sources[name]}, but in {unit} in {source}. Convert one of them, "
                    "so that they agree."
                )
            if unit and name not in units:
                units[name], sources[name] = unit, source
    return units
