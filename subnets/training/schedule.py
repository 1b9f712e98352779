"""The order of training: start the blocks, train each alone, then train them together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..blocks.block import Outputs
from ..errors import DataError, FitError, listed
from ..graph.kernels import Key
from ..graph.substeps import with_enough_substeps
from ..graph.system import System, declared
from ..graph.tape import Record
from ..graph.wiring import Graph
from . import data
from .committee import Committee
from .objectives.calibration import Calibration
from .objectives.objective import Objective
from .options import Training
from .rates import with_hidden_scales
from .scarce import Scarce
from .stage import LOOSE, MARGIN, Held, Outcome, Stage, free_run_error, outcomes_of, tapes
from .starting import rescaled, started

_DIVERGED = 1e4  # scaled MSE: an error of a hundred standard deviations
_POOR = 0.1  # scaled MSE: physics that leaves more than this may be in a false minimum, and starts again


class Step(NamedTuple):
    """A line of a fit's history."""

    stage: str
    restart: int
    iterations: int
    error: float
    kept: bool


class Fit(NamedTuple):
    system: System
    steps: Sequence[Step]
    held: Sequence[Held]
    notes: Sequence[str] = ()


def steps_of(name: str, outcomes: Sequence[Outcome], winner: Outcome | None = None) -> list[Step]:
    """With no `winner`, all were kept."""
    return [Step(name, i, o.iterations, o.error, winner is None or o is winner) for i, o in enumerate(outcomes)]


def _winner(stages: Sequence[Stage], outcomes: Sequence[Outcome]) -> Outcome:
    pairs = zip(stages, outcomes, strict=True)
    return min(pairs, key=lambda pair: pair[1].error * MARGIN ** (pair[0].looseness > 1))[1]


def _is_scarce(graph: Graph, learners: Collection[Outputs], records: Sequence[Record]) -> bool:
    """Whether nets have to learn from a table or from assays. Those without priors, and committees, stop early."""
    nets = [outputs for outputs in learners if graph.blocks[outputs].scaled]
    if graph.states:
        return False
    has_priors = all(np.isfinite(p.prior) for p in declared(graph, nets).values())
    alone = [outputs for outputs in nets if all(data.measured_share(name, records) for name in outputs)]
    if len(alone) < len(nets) and any(not graph.blocks[graph.owner[name]].scaled for name in graph.outputs):
        return True
    is_sparse = any(not data.is_dense(name, records) for outputs in alone for name in outputs)
    return (
        bool(nets)
        and has_priors
        and all(graph.blocks[b].members == 1 for b in nets)
        and (is_sparse or not graph.memory)
    )


@dataclass
class _Schedule:
    kept: Collection[Key]
    """The parameter arrays that fitted blocks hold."""
    records: Sequence[Record]
    given_stop: Sequence[Record]
    options: Training
    train: Sequence[Record] = ()
    stop: Sequence[Record] = ()
    is_scarce: bool = False
    steps: list[Step] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note_slopes(self, blocks: Collection[Outputs], kept: Sequence[Outcome]) -> None:
        if any(outcome.lacks_slopes for outcome in kept):
            self.notes.append(
                f"Training of {listed((name for outputs in blocks for name in outputs), 4)} met slopes that are not "
                "finite, and may have stopped short of the best fit. Look for an equation that overflows or is "
                "unstable, or start from other parameters."
            )

    def note_unmoved(self, start: System, fitted: System, blocks: Collection[Outputs]) -> None:
        """A root's infinite slope at zero counts as none, so a parameter that starts there under one cannot leave."""
        own = [key for key in self.trained(start.graph, blocks) if not key[0]]
        if unmoved := [key[1] for key in own if not (np.any(start.values[key]) or np.any(fitted.values[key]))]:
            self.notes.append(
                f"{listed(unmoved)} began at 0 and never moved. Its slope there may be zero or not finite, as under a "
                "root. Start from another value."
            )

    def trained(self, graph: Graph, blocks: Collection[Outputs]) -> list[Key]:
        return [key for key, p in declared(graph, blocks).items() if p.trained and key not in self.kept]

    def restarts(self, system: System, blocks: Collection[Outputs]) -> list[System]:
        random = [outputs for outputs in blocks if system.graph.blocks[outputs].is_random]
        more = range(1, self.options.restarts if random else 1)
        return [system, *(self.started(system, random, i) for i in more)]

    def started(self, system: System, blocks: Collection[Outputs], restart: int) -> System:
        return started(system, blocks, self.train, self.options.seed, restart, self.kept, is_blind=self.is_scarce)

    def stages(
        self, starts: Sequence[System], keys: Sequence[Key], options: Training, label: str | None
    ) -> list[Stage]:
        """Where readings are plenty, every second restart has wider ones."""
        stages = [Stage.of(start, keys, self.train, self.stop, options, label) for start in starts]
        if self.is_scarce:
            return [Scarce(**vars(stages[0]), others=starts[1:])]
        is_physics = options.trainer == "levenberg" and not any(owner for owner, _ in keys)
        objective = Calibration if is_physics else Objective
        return [replace(stage, looseness=LOOSE ** (i % 2), objective=objective) for i, stage in enumerate(stages)]

    def error(self, system: System) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return free_run_error(system, system.theta, tapes(system, self.stop or self.train))

    def can_train_alone(self, graph: Graph, outputs: Outputs) -> bool:
        block = graph.blocks[outputs]
        reads = {tap.signal for tap in block.taps(outputs)} - set(graph.results(outputs))
        return (
            not (block.is_rate or block.shared)
            and all(data.measured_share(name, self.train) > 0 for name in outputs)
            and all(data.is_dense(name, [record]) for name in reads for record in (*self.train, *self.stop))
        )

    def one_by_one(self, system: System, blocks: Sequence[Outputs]) -> System:
        """Each block runs free on its own past, and reads the other signals from the log."""
        graph, contests, values = system.graph, {}, dict(system.values)
        for outputs in blocks:
            alone = replace(system, graph=Graph({outputs: graph.blocks[outputs]}, system.scales))
            # A level integrates alone, and is steadied only by its outflow's block.
            options = replace(self.options, stable=self.options.stable and not graph.is_in_a_loop(outputs))
            if graph.blocks[outputs].members > 1:
                committee = Committee(alone, self.records, self.given_stop, options)
                contests[outputs] = committee, committee.stages()
            else:
                keys, starts = self.trained(graph, [outputs]), self.restarts(alone, [outputs])
                contests[outputs] = None, self.stages(starts, keys, options, None)
        every = [stage for _, stages in contests.values() for stage in stages]
        results = iter(outcomes_of(every, self.options.executor, "Training block by block" if every else None))
        for outputs, (committee, stages) in contests.items():
            outcomes = [next(results) for _ in stages]
            winner = _winner(stages, outcomes)
            fitted, held = committee.average(stages, outcomes) if committee else (winner.system, winner.held)
            self.steps += steps_of(", ".join(outputs), outcomes, None if committee else winner)
            self.held += held
            self.note_slopes([outputs], outcomes if committee else [winner])
            values |= {key: fitted.values[key] for key in fitted.parameters}
        return replace(system, values=values)

    def restarted(self, stage: Stage, first: Outcome) -> tuple[list[Outcome], Outcome]:
        """Every try at a fit of physics parameters, and the winner. The user's own start wins unless clearly worse."""
        outcomes, winner = [first], first
        while not winner.error < _POOR and len(outcomes) < self.options.restarts:
            start = rescaled(stage.system, stage.keys, self.error, self.options.seed, len(outcomes))
            outcomes += outcomes_of([replace(stage, system=start)], self.options.executor, None)
            if np.nan_to_num(winner.error, nan=np.inf) > MARGIN * outcomes[-1].error:
                winner = outcomes[-1]
        return outcomes, winner

    def together(self, system: System, blocks: Sequence[Outputs], untrained: Sequence[Outputs]) -> System:
        starts, keys, self.held = self.restarts(system, untrained), self.trained(system.graph, blocks), []
        while True:
            stages = self.stages(starts, keys, self.options, "Training the whole graph")
            outcomes = outcomes_of(stages, self.options.executor, None)
            winner = _winner(stages, outcomes)
            is_physics = stages[0].objective is Calibration
            if is_physics:
                outcomes, winner = self.restarted(stages[0], winner)
            self.held = list(winner.held)
            self.steps += steps_of("joint", outcomes, winner)
            if not winner.error < _DIVERGED:
                raise FitError(
                    "The free run does not stay near the data, even after training. Check that physics blocks start "
                    "from sensible parameters and stay defined (no root or logarithm of a negative value), and that "
                    "any block which is not being trained is stable."
                )
            # Fitted physics may be faster than it was at the start.
            finer = with_enough_substeps(winner.system, tapes(winner.system, self.train), fitted=True)
            if finer.substeps == winner.system.substeps:
                self.note_slopes(blocks, [winner])
                if is_physics and winner.is_at_limit:
                    self.notes.append(
                        f"The fit stopped at its limit of {winner.iterations} iteration(s), and has not converged. "
                        "Raise iterations or restarts, or start from other parameters."
                    )
                return winner.system
            # The ridge counts from the start, so it must stay where it was.
            starts = [replace(start, substeps=finer.substeps) for start in starts] if self.is_scarce else [finer]


def train(
    system: System,
    kept: Collection[Outputs],
    records: Sequence[Record],
    stop: Sequence[Record],
    options: Training,
    columns: Collection[str],
    raw: Sequence[Record],
) -> Fit:
    """Fit the blocks that are not `kept`. Those that are least squares alone get the `raw` records."""
    graph = system.graph
    records, stop, raw = ([data.with_derived(record, graph) for record in group] for group in (records, stop, raw))
    system = data.with_scales(system, records)
    fresh = [outputs for outputs in graph.blocks if outputs not in kept]
    schedule = _Schedule(declared(graph, kept), records, stop, options, records, stop)
    learners = [outputs for outputs in fresh if schedule.trained(graph, [outputs]) and options.iterations != 0]
    if learners and not all(data.scored_rows(graph.outputs, graph.warmup, group) for group in (records, stop) if group):
        raise DataError(
            f"A log has no readings of {listed(graph.outputs)} after its first {graph.warmup} rows, which are warm-up."
        )
    # A few physics parameters cannot overfit, so they get every row.
    schedule.is_scarce = _is_scarce(graph, learners, records)
    if (
        options.hold_out
        and not (stop or schedule.is_scarce)
        and any(graph.blocks[outputs].scaled for outputs in learners)
    ):
        schedule.train, schedule.stop = data.hold_out(graph.outputs, graph.warmup, records)
    if options.iterations != 0:
        data.require_teachable(graph, fresh, records, columns)
    system = started(
        system, [outputs for outputs in fresh if outputs not in learners], raw, options.seed, 0, schedule.kept
    )
    system = schedule.started(system, learners, 0)
    if schedule.is_scarce:
        system = with_hidden_scales(system, learners, records)
    system = with_enough_substeps(system, tapes(system, records), fitted=False)

    alone = [outputs for outputs in learners if schedule.can_train_alone(graph, outputs)]
    untrained = [outputs for outputs in learners if outputs not in alone]
    is_coupled = untrained or not all(map(graph.stands_alone, graph.blocks))
    joint = learners if options.joint and is_coupled and len(graph.blocks) > 1 else untrained
    first, system = system, schedule.one_by_one(system, alone)
    if joint:
        # Blocks that are each good alone can be bad together, where the signals that they read are collinear.
        if alone and schedule.error(system) > 2 * schedule.error(first):
            system = first
        system = schedule.together(system, joint, untrained)
    schedule.note_unmoved(first, system, learners)
    return Fit(system, schedule.steps, [*schedule.held, Held(system, schedule.stop)], schedule.notes)
