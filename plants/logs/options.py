"""The options of `read_log`, as its stages pass them on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .layout import split_unit


@dataclass(frozen=True)
class Options:
    """None is an option that is not set. `read_log` describes them."""

    time: str | Literal[False] | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    separator: str | None = None
    names: Sequence[str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    quality: Sequence[str | int] | Literal[False] | None = None
    sentinels: Sequence[float] | None = None

    def advice(self, **sentences: str) -> str:
        """The end of a message: the sentence for each option, by its name, unless that option is set already."""
        return "".join(f" {sentence}" for option, sentence in sentences.items() if getattr(self, option) is None)

    def wants(self, name: str) -> bool:
        """Whether `columns` may ask for the signal `name`: as it is, with its unit, or after a section's title."""
        return self.columns is None or any(
            name in (asked, split_unit(asked)[0]) or asked.endswith(f".{name}") for asked in self.columns
        )
