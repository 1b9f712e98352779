"""A block whose members are trained apart, each stopped on other rows, and then averaged.

One stopping slice can choose badly, and a net that is lucky on it can be poor elsewhere. The average is better than
most of its members, every row has trained most of them, and their held-out errors are a cross-validation.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import DataError
from ..graph.system import System
from ..graph.tape import Record
from ..graph.wiring import Graph
from . import data
from .data import with_bridged_inputs
from .options import Training
from .stage import Held, Outcome, Stage, free_run_error, is_stable, tapes
from .starting import started

_WORSE = 1.5  # the factor in MSE by which an average may trail its middle member


@dataclass(frozen=True)
class Committee:
    system: System
    """Of the one block. Its values are not used."""
    records: Sequence[Record]
    stop: Sequence[Record]
    """With none, each member holds out its own share of the records."""
    options: Training

    def stages(self) -> list[Stage]:
        """One for each member. All start from the same linear fit to every row, and from their own random nets."""
        [(outputs, block)] = self.system.graph.blocks.items()
        single, stages = replace(self.system, graph=Graph({outputs: block.member()}, self.system.scales)), []
        for i in range(block.members):
            start = started(single, [outputs], self.records, self.options.seed, i)
            keys = [key for key, parameter in start.parameters.items() if parameter.trained]
            parts = (
                (self.records, self.stop)
                if self.stop
                else data.hold_out(outputs, single.graph.warmup, self.records, i, block.members)
            )
            stage = Stage.of(start, keys, *parts, self.options)
            stages.append(replace(stage, tries_looser=block.is_random and not block.hidden_states(outputs)))
        return stages

    def _merged(self, members: Sequence[System]) -> System:
        [(outputs, block)] = self.system.graph.blocks.items()
        values = block.merged([{name: m.values[owner, name] for owner, name in m.parameters} for m in members])
        return replace(self.system, values={(outputs, name): value for name, value in values.items()})

    def _unseen_start(self, stage: Stage) -> System:
        """A member that never left the common start has seen its held-out rows, so another stands in for it there."""
        [block] = self.system.graph.blocks.values()
        with contextlib.suppress(DataError):
            return self._merged([started(stage.system, stage.system.graph.blocks, stage.train, 0, 0)] * block.members)
        return self._merged([stage.system] * block.members)

    def average(self, stages: Sequence[Stage], outcomes: Sequence[Outcome]) -> tuple[System, list[Held]]:
        """Or the best member, where the average is unstable or poor."""
        alone = [self._merged([outcome.system] * len(outcomes)) for outcome in outcomes]
        average = self._merged([outcome.system for outcome in outcomes])
        with np.errstate(over="ignore", invalid="ignore"):
            judged = tapes(average, with_bridged_inputs(average.graph, self.records))
            *errors, error = (free_run_error(system, system.theta, judged) for system in (*alone, average))
        is_good = error <= _WORSE * np.median(errors) and (not self.options.stable or is_stable(average, self.records))
        held = [
            Held(
                system if (outcome.system.theta != stage.system.theta).any() else self._unseen_start(stage), stage.stop
            )
            for system, stage, outcome in zip(alone, stages, outcomes, strict=True)
        ]
        return average if is_good else alone[np.argmin(errors)], held
