"""A step test that supplies what a model's logs lacked, inside the limits that its controller would keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..plants import Model
from ..plants.clock import spelt
from ..plants.gains.evidence import IDENTIFIED
from ..plants.gains.responses import responses
from ..subnets.arrays import Floats
from ..subnets.errors import CalandriaError, listed, require_known, whole
from .variables import CV, MV

_SETTLING = (20, 1000)  # rows: the least and the most that holds are designed for
_LEVELS, _CHANCES = (1, 0.5), (0.7, 0.3)  # full steps tell most; half steps show nonlinearity
_HOLDS = (0.25, 0.5, 0.5, 1, 1.5)  # settling times: the short ones for the dynamics, the long ones for the gain
_DRAWS = 40
_ROOM = 0.8  # of the way to an output's limit
_BLIND = 0.1  # of its span: the step of an input whose effect is not known
_CLEAR = 6  # a setpoint's step, in standard deviations of the output under control


@dataclass(frozen=True, repr=False)
class StepTest:
    moves: pd.DataFrame
    """What to set at each sample: inputs, or the setpoints of loops that stay closed."""
    predicted: pd.DataFrame
    """The outputs, as far as the model knows them."""
    notes: tuple[str, ...]

    @property
    def changes(self) -> pd.DataFrame:
        """The rows in which something is set anew."""
        return self.moves[self.moves.diff().ne(0).any(axis=1)]

    def __repr__(self) -> str:
        return "\n".join([*self.notes, self.changes.to_string(float_format="{:.5g}".format, max_rows=20)])


def _pattern(rng: np.random.Generator, rows: int, settling: int, *, is_balanced: bool) -> Floats:
    """Between -1 and 1, from zero and back to it. Where it `is_balanced`, each hold is undone by the next."""
    parts, sign = [np.zeros(settling // 2)], rng.choice([-1, 1])
    while (left := rows - settling - sum(map(len, parts))) > 2:
        hold = min(max(round(settling * rng.choice(_HOLDS) * rng.uniform(0.8, 1.2)), 1), left // (1 + is_balanced))
        level, sign = np.full(hold, sign * rng.choice(_LEVELS, p=_CHANCES)), -sign
        parts += [level, -level] if is_balanced else [level]
    return np.pad(np.concatenate(parts), (0, rows - sum(map(len, parts))))


def _ramped(series: Floats, most: float | None) -> Floats:
    result = series.copy()
    for t in range(1, len(series) if most else 0):
        result[t] = np.clip(series[t], result[t - 1] - most, result[t - 1] + most)  # pyright: ignore[reportOperatorIssue]
    return result


def _room(variable: MV | CV, centre: float) -> float:
    return min(centre - variable.limits[0], variable.limits[1] - centre)


def plan(
    model: Model,
    *,
    mv: Mapping[str, MV],
    cv: Mapping[str, CV] | None = None,
    inputs: Sequence[str] | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> StepTest:
    """Step several inputs at once, at random times, by as much as the limits of `mv` and `cv` allow.

    By default these are the inputs with a gain that is not well identified, or else all of `mv`. An input that a
    controller was moving stays in its loop, and the loop's setpoint is stepped. `steps` is the length in samples.
    """
    cv, scales, gains = cv or {}, model.system.scales, model.gains
    require_known(mv, model.inputs, "an input of the model")
    require_known(cv, model.outputs, "an output of the model")
    lacking: list[str] = list(gains.index[gains["status"] != IDENTIFIED].unique("input").intersection(list(mv)))
    tested = list(inputs) if inputs else lacking or list(mv)
    require_known(tested, mv, "a manipulated input")
    if not tested:
        raise CalandriaError("A test needs at least one manipulated input, with its bounds.")
    verdicts = {source: verdict for (_, source), verdict in model.verdicts.items() if source in tested}
    loops = {name: verdict.held for name, verdict in verdicts.items() if verdict.held}
    blind = [name for name in tested if name not in loops and any(pair[1] == name for pair in model.doubts)]

    found = responses(model.system, model.measured).of(
        [name for name in tested if name not in {*loops, *blind}] or tested
    )
    matters = found.strengths > 0.05
    times = [*found.settling[matters & ~found.integrates], *(4 * (v.pace or 0) for v in verdicts.values())]
    settling = int(np.clip(max(times, default=0), *_SETTLING))
    if loops.keys() == set(tested) and (paces := [4 * v.pace for v in verdicts.values() if v.pace]):
        settling = int(np.clip(max(paces), *_SETTLING))  # the model's own times mean nothing here
    rows = whole(steps or settling * min(12 + 2 * len(tested), 30), "steps", 3 * settling, 10**6)
    ramps = {name: bool((matters & found.integrates)[:, i].any()) for i, name in enumerate(found.inputs)}

    def drawn(rng: np.random.Generator) -> Floats:
        return np.array(
            [_pattern(rng, rows, settling, is_balanced=ramps.get(n, False) and n not in loops) for n in tested]
        )

    rng = np.random.default_rng(seed)
    patterns = min((drawn(rng) for _ in range(_DRAWS)), key=lambda p: np.linalg.cond(np.atleast_2d(np.corrcoef(p))))

    centres, sizes = {name: scales[name].centre for name in model.inputs}, {}
    for name in tested:
        if held := loops.get(name):
            variable, scale = cv.get(held, CV()), scales[held]
            centres[name] = scale.centre if variable.setpoint is None else variable.setpoint
            sizes[name] = min(
                _CLEAR * model.noise.get(held, 0) + (scale.high - scale.low) / 2, _ROOM * _room(variable, centres[name])
            )
        else:
            low, high = mv[name].limits
            margin = (high - low) / 4 if np.isfinite(high - low) else min(scales[name].spread, (high - low))
            centres[name] = float(np.clip(centres[name], low + margin, high - margin))
            span = high - low if np.isfinite(high - low) else 4 * scales[name].spread
            sizes[name] = min(_room(mv[name], centres[name]), span * (_BLIND if name in blind else 0.5))
        if not sizes[name] > 0:
            raise CalandriaError(f"The limits of {held or name!r} leave no room for a step around {centres[name]:.5g}.")

    index = pd.to_timedelta(np.arange(rows) * model.plant.clock.seconds, unit="s").rename("time")
    known = [
        name for name in model.measured if not loops and not any((name, source) in model.doubts for source in tested)
    ]

    def run(share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        series = {
            name: _ramped(
                centres[name] + (1 if name in loops else share) * sizes[name] * p,
                None if name in loops else mv[name].max_move,
            )
            for name, p in zip(tested, patterns, strict=True)
        }
        held = {name: scales[name].centre for name in model.inputs} | {
            n: s for n, s in series.items() if n not in loops
        }
        return pd.DataFrame(series, index), model.simulate(pd.DataFrame(held, index))[model.measured]

    def passed(share: float, margin: float) -> list[str]:
        """The outputs that use more than a `margin` of their room. Where a gain is not known, it cannot be said."""
        outputs = run(share)[1]
        rest = outputs.iloc[0]
        return [
            name
            for name in cv
            if name in outputs
            and name not in loops.values()
            and not outputs[name].between(*(rest[name] + margin * (np.array(cv[name].limits) - rest[name]))).all()
        ]

    if outside := [n for n in cv if n in known and not cv[n].limits[0] < run(0)[1][n].iloc[0] < cv[n].limits[1]]:
        raise CalandriaError(
            f"At the mean inputs {listed(outside)} is beyond its limits already, so no test can keep them."
        )
    share = next((share for share in 0.85 ** np.arange(30) if not passed(share, _ROOM)), None)
    if share is None:
        raise CalandriaError(f"Even the smallest steps take {listed(passed(0.01, _ROOM))} to a limit. Widen it.")
    moves, predicted = run(float(share))
    tags = {name: model.plant.loops.get(name, f"setpoint of {held}") for name, held in loops.items()}
    moves = moves.rename(columns=tags)
    moves.attrs["units"] = {
        tags.get(n, n): model.units[loops.get(n, n)] for n in tested if loops.get(n, n) in model.units
    }

    seconds = model.plant.clock.seconds
    notes = [
        f"Test {listed(tested)} for {spelt(rows * seconds)}, and log every {spelt(seconds)}. Hold the other inputs."
    ]
    for name, held in loops.items():
        notes.append(
            f"Leave the loop of {name!r} closed, and step the setpoint of {held!r}. Log that setpoint, and name its "
            f"tag in loops. The model cannot tell how far {name!r} will move, so stop if it reaches a limit."
        )
    if blind:
        notes.append(
            f"The effect of {listed(blind)} is not known, so its steps are small. Watch the limits, and double them "
            "if no output answers."
        )
    if share < 1:
        notes.append(
            f"The steps are cut to {share:.0%}, to keep the predicted outputs within {_ROOM:.0%} of their room."
        )
    return StepTest(moves, predicted[known], tuple(notes))
