"""A plant's short names and derived signals, one sample at a time."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...plants.logs.signals import sources
from ...subnets.expression import Expression
from .readings import number


def _state(word: str) -> float:
    return zlib.crc32(word.strip().casefold().encode())


class Tags:
    def __init__(self, signals: Mapping[str, str], step: float, wanted: Sequence[str]) -> None:
        self._signals, self._step, self._wanted = signals, step, [name for name in wanted if name in signals]
        self._expressions: dict[str, Expression] = {}
        self._slots: Iterator[list[float]] = iter(())
        self.reset()

    def reset(self) -> None:
        self.time = 0.0
        self.memory: dict[str, list[list[float]]] = {}
        """For each call of rate() or cumulative() in a signal: the last reading, its time, and the integral."""
        self._order: tuple[frozenset[str], list[str]] | None = None

    def named(self, readings: dict[str, Any], elapsed: int) -> dict[str, Any]:
        """`readings`, with the signals that they lack and that their tags give."""
        self.time += elapsed * self._step
        if not self._wanted:
            return readings
        if not self._order or self._order[0] != readings.keys():
            self._order = frozenset(readings), sources(self._wanted, self._signals, readings)
        for name in self._order[1]:
            text = self._signals.get(name, "")
            if name not in readings and text in readings:
                readings[name] = readings[text]
            elif name not in readings and text and text not in self._order[1]:
                readings |= self._derived(name, text, readings)
        return readings

    def _derived(self, name: str, text: str, readings: Mapping[str, Any]) -> dict[str, float]:
        if name not in self._expressions:
            self._expressions[name] = Expression(text, {"rate": (self._rate, 1), "cumulative": (self._cumulative, 1)})
        expression = self._expressions[name]
        words = {word: _state(word[1:-1]) for word in expression.names if word.startswith('"')}
        if not all(tag in readings or tag in words for tag in expression.names):
            return {}
        values = {tag: number(readings[tag]) for tag in expression.names if tag not in words}
        values |= {
            tag: _state(readings[tag])
            for tag in values
            if words and isinstance(readings[tag], str) and math.isnan(values[tag])
        }
        self._slots = iter(self.memory.setdefault(name, [[math.nan, 0, 0] for _ in range(text.count("("))]))
        with np.errstate(all="ignore"):
            value = number(expression(values | words))
        is_integral = "cumulative" in text
        return {name: value if is_integral or not any(map(math.isnan, values.values())) else math.nan}

    def _rate(self, total: float) -> float:
        """Since the reading before. A totaliser that falls to less than half has been reset."""
        before, then, _ = slot = next(self._slots)
        if math.isfinite(total):
            slot[:2] = float(total), self.time
        return math.nan if 0 <= total < before / 2 else (total - before) / (self.time - then)

    def _cumulative(self, flow: float) -> float:
        before, then, total = slot = next(self._slots)
        total += (self.time - then) * before if math.isfinite(before) else 0
        slot[:] = float(flow) if math.isfinite(flow) else before, self.time, total
        return total
