"""Which gains a log identifies, and the records from which a fit can learn those that it would get wrong.

Held-out error cannot tell. Under a PI loop with a drifting load, a gain of zero predicts far better than the true one.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from ...subnets import DataError, FitError
from ...subnets.arrays import Floats
from ...subnets.graph.system import Scale, System
from ...subnets.graph.tape import Record, length, now
from ...subnets.training.data import is_dense, rows_of
from ..regression import residuals, standardised, table
from .excitation import FEW_CHANGES, flaws, independent_changes
from .feedback import Loop, find_loops, pushes
from .instruments import DEAD_TIME, LOG_TIME, Estimate, Problem, response
from .responses import responses
from .statements import Range, gain_of

Pair = tuple[str, str]
"""An output and an input."""
Status = Literal["identified", "rough", "stated", "not identified"]
IDENTIFIED, ROUGH, STATED, UNKNOWN = "identified", "rough", "stated", "not identified"

_TOLERANCE, _ERRORS = 0.2, 3  # a gain is known if so many standard errors keep it within this share
_SLIGHT = 0.25  # a standardised gain that counts as small, so that a true zero can be known too
_FEW_ROWS, _LEAST_ROWS, _MOST_ROWS = 20, 60, 50_000
_USUAL_TIME = 10.0  # rows
_LOOP_GAIN = 2.0  # the plant's gain times that of a usual controller; too high a guess makes control slow, not wild


class Verdict(NamedTuple):
    status: Status
    reason: str = ""
    held: str | None = None
    """The output that a controller held with this input."""
    pace: float | None = None
    """That controller's integral time, in rows."""


class _Expected(NamedTuple):
    """A step response that the model has to match, in engineering units."""

    rows: int | None
    value: float
    room: float


@dataclass
class Evidence:
    raw: Sequence[Record]
    delays: Mapping[str, Mapping[str, int]]
    """For each measured output, the inputs whose gains are to be learned, with the fewest rows in which they act."""
    setpoints: Mapping[str, str]
    stated: Mapping[Pair, Range]
    exempt: Collection[str] = ()
    """Inputs that need no excitation."""
    is_dynamic: bool = True
    """False where the order of the rows means nothing."""
    replaced: list[str] = field(default_factory=list)
    """The outputs whose lessons lack their disturbances."""
    _verdicts: dict[Pair, Verdict] = field(default_factory=dict)
    _expected: dict[Pair, _Expected] = field(default_factory=dict)
    _estimates: dict[str, Estimate] = field(default_factory=dict)

    @cached_property
    def _inputs(self) -> list[str]:
        return list(dict.fromkeys(name for sources in self.delays.values() for name in sources))

    @cached_property
    def _scales(self) -> dict[str, Scale]:
        return {name: Scale.of(np.concatenate([record[name] for record in self.raw])) for name in self.raw[0]}

    @cached_property
    def _records(self) -> list[Record]:
        return standardised(self.raw)

    @cached_property
    def flaws(self) -> dict[str, str]:
        return {name: why for name, why in flaws(self._records, self._inputs).items() if name not in self.exempt}

    @cached_property
    def loops(self) -> dict[str, Loop]:
        outputs = [name for name in self.delays if is_dense(name, self.raw)]
        return find_loops(self._records, self._inputs, outputs, self.setpoints) if outputs and self.is_dynamic else {}

    def _unit(self, output: str, source: str) -> float:
        return self._scales[output].spread / self._scales[source].spread

    def _problem(self, output: str) -> Problem | None:
        share = _MOST_ROWS / sum(map(length, self._records))
        records = [rows_of(record, 0, int(share * length(record))) for record in self._records]
        records = [r for r in records if length(r) >= _LEAST_ROWS and np.isfinite(r[output]).sum() >= 2]
        if not records:
            return None
        guesses, instruments = {}, []
        for name, delay in self.delays[output].items():
            loop = self.loops.get(name)
            time = loop.integral_time if loop and np.isfinite(loop.integral_time) else _USUAL_TIME
            guesses[name] = float(np.clip(time, 1, 100)), max(delay, 1) if loop else delay
            if loop and name not in self.setpoints:
                instruments.append(pushes(records, name, loop))
            else:
                moved = self.setpoints.get(name, name)
                instruments.append([np.diff(record[moved], prepend=record[moved][0]) for record in records])
        return Problem(records, output, guesses, instruments)

    def _expectation(self, output: str, source: str) -> _Expected | None:
        """None where the instruments do not pin the response down."""
        if output not in self._estimates or source in self.flaws:
            return None
        estimate, rows = self._estimates[output], max(map(length, self.raw))
        edge, (gain, doubt) = estimate.edges[source], estimate.step(source, None)
        # Where a slow response may as well have no end, it is taken for a ramp, of which only the slope can be known.
        is_ramp = np.exp(edge[LOG_TIME]) > rows / 50 and _ERRORS * doubt > abs(gain)
        for horizon in [None, *[rows // 100 + int(edge[DEAD_TIME]) + 5] * bool(is_ramp)]:
            value, error = estimate.step(source, horizon)
            is_own = source in self.loops and self.loops[source].output == output
            room = _TOLERANCE * (abs(value) if is_own else max(abs(value), _SLIGHT))
            if _ERRORS * error < room:
                unit = self._unit(output, source)
                return _Expected(horizon, value * unit, (room - 0.75 * _ERRORS * error) * unit)
        return None

    def _is_known(self, output: str, source: str) -> bool:
        """A loop that shows no effect on its own output has had no real excitation."""
        own = (
            [self.loops[source].output]
            if source in self.loops and source in self.delays[self.loops[source].output]
            else []
        )
        return all(self._expectation(name, source) for name in (output, *own))

    def _pin(self, output: str, source: str) -> float | None:
        """The standardised gain that a statement calls for, unless the log has the answer."""
        known, unit = self.stated[output, source], self._unit(output, source)
        gain, error = self._estimates[output].step(source, None)
        if self._is_known(output, source):
            if known.scaled(1 / unit).distance(gain) > _TOLERANCE * abs(gain) + _ERRORS * error:
                raise DataError(
                    f"The log puts {gain_of(output, source)} at {gain * unit:.3g} ± {2 * error * unit:.2g}, against "
                    "what is stated. Check the statement's sign and units, or remove it."
                )
            if not known.scaled(1 / unit).distance(gain):
                return None
        loop = self.loops.get(source)
        if source in self.flaws or error > 10 * max(abs(gain), 1):
            gain, error = 0, np.inf
        if np.isinf(error) and known.is_sign:
            if not loop or np.isnan(loop.gain) or loop.output != output:
                raise DataError(
                    f"The log tells nothing of the size of {gain_of(output, source)}. State a range, not a sign."
                )
            return float(np.sign(known.low + known.high) * _LOOP_GAIN / abs(loop.gain))
        return known.scaled(1 / unit).likeliest(gain, error)

    def _verdict(self, status: Status, source: str, reason: str | None = None) -> Verdict:
        if not (loop := self.loops.get(source)):
            return Verdict(status, self.flaws.get(source, ""))
        verb = "was" if loop.is_certain else "seems to have been"
        who = f"a controller {verb} moving {source!r} to hold {loop.output!r}"
        tag = f"its setpoint {self.setpoints[source]!r}" if source in self.setpoints else "its setpoint"
        reason = reason or f"no changes of {tag} show the gain clearly"
        pace = float(loop.integral_time) if np.isfinite(loop.integral_time) else None
        return Verdict(status, f"{who}, and {reason}", loop.output, pace)

    def status(self, output: str, source: str) -> Status:
        """As far as the log tells, before any fit."""
        _ = self.lessons
        return self._verdicts.get((output, source), Verdict(IDENTIFIED)).status

    def _misleads(self, output: str) -> bool:
        """Whether the disturbances follow the inputs, so that a fit would take them for their effect."""
        rows = table(
            [{"read": r[output], "effect": self._estimates[output].simulate(r)} for r in self._records],
            now(["read", "effect"]),
        )
        return bool(abs(np.polyfit(rows[:, 1], rows[:, 0], 1)[0] - 1) > _TOLERANCE / 8)

    def _unexplained(self, output: str, estimate: Estimate, sources: Collection[str]) -> list[Floats]:
        """What `estimate` leaves of the readings, less all that other gains of `sources` would explain."""
        left = np.concatenate([record[output] - estimate.simulate(record) for record in self._records])
        shapes = {name: np.r_[1, estimate.edges[name][1:]] for name in sources}
        effects = np.column_stack(
            [np.concatenate([response(e, r[name]) for r in self._records]) for name, e in shapes.items()]
        )
        read = np.isfinite(left)
        left[read] = residuals(left[read], effects[read])
        return np.split(left, np.cumsum([length(record) for record in self._records])[:-1])

    def _in_units(self, output: str, series: Sequence[Floats]) -> list[Floats]:
        """With the mean that the readings have."""
        offset = np.nanmean(np.concatenate([r[output] - s for r, s in zip(self._records, series, strict=True)]))
        return [self._scales[output].centre + self._scales[output].spread * (part + offset) for part in series]

    def _steps(self, source: str, estimates: Mapping[str, Estimate]) -> dict[str, Floats]:
        """A made-up test of an input that the log does not excite. It carries a statement into the fit."""
        hold = int(np.clip(4 * max(np.exp(e.edges[source][LOG_TIME]) for e in estimates.values()), 10, 200))
        gain = max(abs(estimate.step(source, None)[0]) for estimate in estimates.values())
        levels = np.random.default_rng(0).uniform(-1, 1, 12) / max(gain, 1)
        test = {name: np.zeros(12 * hold) for name in self.raw[0]} | {source: np.repeat(levels - levels[0], hold)}
        test |= {
            name: np.full(12 * hold, np.nan)
            for name in self.raw[0]
            if name in self.delays or np.isinf(self._scales[name].high)
        }
        test |= {name: estimate.simulate(test) for name, estimate in estimates.items()}
        return {name: self._scales[name].centre + self._scales[name].spread * series for name, series in test.items()}

    @cached_property
    def lessons(self) -> list[Record]:
        """The records to train on: the raw ones, unless they would mislead."""
        problems = {}
        for output, sources in self.delays.items():
            if any(name in self.loops or (output, name) in self.stated for name in sources) and (
                p := self._problem(output)
            ):
                problems[output], self._estimates[output] = p, p.solve({})
        lessons, taught = [dict(record) for record in self.raw], {}
        for output, sources in self.delays.items():
            pins = {
                name: self._pin(output, name)
                for name in sources
                if (output, name) in self.stated and output in problems
            }
            pins = {name: gain for name, gain in pins.items() if gain is not None}
            for name in sources:
                if name in pins:
                    self._verdicts[output, name] = self._verdict(STATED, name)
                elif (
                    name in self.loops
                    and self._is_known(output, name)
                    and (expected := self._expectation(output, name))
                ):
                    self._expected[output, name] = expected
                elif name in self.flaws or name in self.loops:
                    self._verdicts[output, name] = self._verdict(UNKNOWN, name)
            is_sure = any((output, name) in self._expected and self.loops[name].is_certain for name in sources)
            ramps = [name for name in sources if (output, name) in self._expected and self._expected[output, name].rows]
            looped = bool(pins.keys() & self.loops) or (is_sure and (bool(ramps) or self._misleads(output)))
            if not pins and not looped:
                continue
            self.replaced += [output] * looped
            estimate = problems[output].solve(pins) if pins else self._estimates[output]
            taught[output] = estimate = reduce(Estimate.with_ramp, ramps, estimate)
            # Under feedback the disturbances are what misleads, so they go. Otherwise only the stated gains change.
            rest = [0 * r[output] for r in self._records] if looped else self._unexplained(output, estimate, pins)
            series = [estimate.simulate(record) + part for record, part in zip(self._records, rest, strict=True)]
            for lesson, part in zip(lessons, self._in_units(output, series), strict=True):
                lesson[output] = part
        for name in self.flaws:
            if told := {
                y: e for y, e in taught.items() if self._verdicts.get((y, name), Verdict(UNKNOWN)).status == STATED
            }:
                lessons.append(self._steps(name, told))
        return list(lessons)

    def _lack(self, output: str) -> str:
        """Why an output's readings show no gain at all."""
        if self._scales[output].low == self._scales[output].high:
            return f"{output!r} never moves, as with a stuck sensor"
        rows = sum(map(length, self.raw))
        return f"there are only {rows} rows" * (self.is_dynamic and rows < _FEW_ROWS)

    def verdicts(self, system: System) -> dict[Pair, Verdict]:
        """On the model that was trained on the `lessons`, for every gain that is in question."""
        _ = self.lessons
        changes = {name: independent_changes(np.concatenate([r[name] for r in self.raw])) for name in self._inputs}
        verdicts, outputs = dict(self._verdicts), list(self.delays)
        for output, source in [(y, u) for y in outputs for u in self.delays[y]]:
            if source not in self.exempt and (reason := self._lack(output)):
                verdicts.setdefault((output, source), Verdict(UNKNOWN, reason))
            if changes[source] < FEW_CHANGES and source not in self.exempt and self.is_dynamic:
                verdicts.setdefault((output, source), Verdict(ROUGH, f"{source!r} takes few independent levels"))
        if not self._expected and not self.stated:
            return verdicts
        found = responses(system, outputs)
        for output, source in {*self._expected, *self.stated}:
            if source not in found.inputs or output not in outputs:
                continue
            place = outputs.index(output), found.inputs.index(source)
            if expected := self._expected.get((output, source)):
                value = found.curves[: expected.rows and expected.rows + 1][-1][place]
                if abs(value - expected.value) <= expected.room:
                    verdicts[output, source] = self._verdict(
                        IDENTIFIED, source, "changes of its setpoint show the gain"
                    )
                else:
                    reason = f"its jumps show a response of {expected.value:.3g} where the model has {value:.3g}"
                    verdicts[output, source] = self._verdict(UNKNOWN, source, reason)
            gain, known = found.gains[place], self.stated.get((output, source))
            if known and not known.distance(gain) <= _TOLERANCE / 2 * abs(gain):
                raise FitError(
                    f"The fit ends with {gain_of(output, source)} at {gain:.3g}, against what is stated. Check the "
                    "statement, and that the blocks have the lags to follow the response."
                )
        return verdicts
