"""The names of the months, in the languages that exports are written in. They come from Unicode's CLDR, by Babel."""

import functools
import re
import unicodedata
from collections.abc import Collection

lazy from babel.dates import get_month_names

from ...subnets.errors import DataError, listed

_LANGUAGES = "de de_AT fr es it pt nl sv da nb fi is pl cs sk sl hr sr_Latn hu ro bg ru uk el tr et lv lt ca id ms"


def _folded(word: str) -> str:
    """In small letters, without accents or full stops."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFD", word.casefold())))


@functools.cache
def _names(language: str) -> list[tuple[str, int]]:
    return [
        (_folded(name.removeprefix("de ")), number)
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
    ]


def _month(word: str, language: str, gap: str) -> int | None:
    """The one month whose name begins with `word`'s letters, with the pattern `gap` between them."""
    pattern = re.compile(gap.join(_folded(word)))
    numbers = {number for name, number in _names(language) if pattern.match(name)}
    return numbers.pop() if len(numbers) == 1 else None


def _readings(words: Collection[str]) -> list[dict[str, int]]:
    """The different ways in which the languages that know the most of `words` read them."""
    best: list[dict[str, int]] = [{}]
    # English comes first, and contractions such as Mrz for März come last.
    for languages, gap in (("en", ""), (_LANGUAGES, ""), (_LANGUAGES, ".?")):
        if len(best[0]) == len(words):
            break
        for language in languages.split():
            reading = {word: month for word in words if (month := _month(word, language, gap))}
            if len(reading) > len(best[0]):
                best = [reading]
            elif len(reading) == len(best[0]) and reading not in best:
                best.append(reading)
    return best


@functools.lru_cache(maxsize=1024)
def is_month(word: str) -> bool:
    """Whether `word` is the name of a month, or short for one, in some language."""
    return bool(_readings([word])[0])


def month_numbers(words: Collection[str]) -> dict[str, int]:
    """The months, from 1, that the words of one column of dates stand for. A word that is no month is left out."""
    first, *others = _readings(words)
    if unsure := [word for word in first if any(other.get(word, first[word]) != first[word] for other in others)]:
        raise DataError(
            f"{listed(unsure)} is one month in one language and another in the next. Export the months as numbers."
        )
    return first
