"""The order of training: start the blocks, train each alone, then train them together."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, bridged, one_blas_thread, padded
from ..blocks.block import Outputs
from ..errors import DataError, FitError, listed
from ..graph.kernels import Key
from ..graph.substeps import with_enough_substeps
from ..graph.system import System, declared
from ..graph.tape import Record, lagged, now
from ..graph.wiring import Graph
from ..progress import track
from . import data
from .options import Training
from .stage import Outcome, Stage, free_run_error, tapes

_DIVERGED = 1e4  # scaled MSE: an error of a hundred standard deviations
_LOOSE, _MARGIN = 10, 3  # every second restart has priors this much wider, and must be this much better
_DENSE = 0.5  # the share of rows in which a signal must be measured for its readings to stand in for it


class Step(NamedTuple):
    """A line of a fit's history."""

    stage: str
    restart: int
    iterations: int
    error: float
    kept: bool


def _joined(tables: Sequence[Floats]) -> Floats:
    return np.concatenate([padded(table, (len(table) + 1, table.shape[1]), np.nan) for table in tables])


@dataclass
class _Schedule:
    keys: set[Key]
    """The parameter arrays that no fitted block holds."""
    train: Sequence[Record]
    stop: Sequence[Record]
    options: Training
    steps: list[Step]

    def trained(self, graph: Graph, blocks: Collection[Outputs]) -> list[Key]:
        return [key for key, p in declared(graph, blocks).items() if p.trained and key in self.keys]

    def started(self, system: System, blocks: Collection[Outputs], records: Sequence[Record], restart: int) -> System:
        values = dict(system.values)
        for outputs in blocks:
            block, scaling = system.graph.blocks[outputs], system.scaling(outputs)
            taps = block.taps(outputs)
            history = max((tap.lag for tap in taps), default=0)
            x, y = (_joined([lagged(r, wanted)[history:] for r in records]) for wanted in (taps, now(outputs)))
            if scaling is not None:
                x, y = (x - scaling.tap_centre) * scaling.tap_gain, (y - system.centres(outputs)) / system.spreads(outputs)
            # Seeded by name, so that a block's start does not depend on the others.
            rng = np.random.default_rng([self.options.seed, restart, zlib.crc32(repr(outputs).encode())])
            start = block.start(outputs, x, y, rng)
            values |= {key: start[key[1]] for key in declared(system.graph, [outputs]) if key in self.keys}
        return replace(system, values=values)

    def restarts(self, system: System, blocks: Collection[Outputs]) -> list[System]:
        random = [outputs for outputs in blocks if system.graph.blocks[outputs].is_random]
        more = range(1, self.options.restarts if random else 1)
        return [system, *(self.started(system, random, self.train, restart) for restart in more)]

    def stage(self, system: System, blocks: Collection[Outputs], *, is_whole: bool, label: str | None = None) -> Stage:
        graph = system.graph
        train, stop = (
            [record | {name: bridged(record[name]) for name in graph.inputs} for record in map(dict, records)]
            for records in (self.train, self.stop)
        )
        # A window starts from measured history. Where there is little, a record must run whole.
        dense = all(data.measured_share(name, train) >= _DENSE for name in graph.outputs if name not in graph.static)
        # A level integrates alone, and is steadied only by its outflow's block.
        stable = self.options.stable and is_whole and not any(block.is_rate for block in graph.blocks.values())
        options = replace(self.options, executor=None, window=self.options.window if dense else None, stable=stable)
        return Stage(system, self.trained(graph, blocks), train, stop, options, label)

    def best(self, contests: dict[str, list[Stage]], label: str | None) -> list[Outcome]:
        """Run every stage, and return the winner of each contest."""
        # Tight priors suit most plants, but can keep a net from a shape that has no linear part. Try both.
        stages = [
            replace(stage, looseness=_LOOSE ** (i % 2))
            for entries in contests.values()
            for i, stage in enumerate(entries)
        ]
        with one_blas_thread():  # here too, so that the setting is restored in order when stages run in threads
            running = (self.options.executor.map if self.options.executor else map)(Stage.run, stages)
            outcomes, winners = iter(list(track(running, label, len(stages)))), []
        for name, entries in contests.items():
            results = [next(outcomes) for _ in entries]
            winners.append(results[np.argmin([result.error * _MARGIN ** (i % 2) for i, result in enumerate(results)])])
            self.steps += [Step(name, i, r.iterations, r.error, r is winners[-1]) for i, r in enumerate(results)]
        return winners

    def error(self, system: System) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return free_run_error(system, system.theta, tapes(system, self.stop or self.train))

    def can_train_alone(self, graph: Graph, outputs: Outputs) -> bool:
        block = graph.blocks[outputs]
        reads = {tap.signal for tap in block.taps(outputs)} - set(graph.results(outputs))
        return (
            not (block.is_rate or block.shared)
            and all(data.measured_share(name, self.train) > 0 for name in outputs)
            and all(
                data.measured_share(name, [record]) >= _DENSE for name in reads for record in (*self.train, *self.stop)
            )
        )

    def one_by_one(self, system: System, blocks: Sequence[Outputs]) -> System:
        """Each block runs free on its own past, and reads the other signals from the log."""
        contests = {}
        for outputs in blocks:
            alone = replace(system, graph=Graph({outputs: system.graph.blocks[outputs]}, system.scales))
            contests[", ".join(outputs)] = [
                self.stage(start, [outputs], is_whole=len(system.graph.blocks) == 1)
                for start in self.restarts(alone, [outputs])
            ]
        winners = [outcome.system for outcome in self.best(contests, "Training block by block" if contests else None)]
        return replace(system, values={**system.values, **{k: w.values[k] for w in winners for k in w.parameters}})

    def together(self, system: System, blocks: Sequence[Outputs], untrained: Sequence[Outputs]) -> System:
        starts = self.restarts(system, untrained)
        while True:
            stages = [self.stage(start, blocks, is_whole=True, label="Training the whole graph") for start in starts]
            [(system, error, _)] = self.best({"joint": stages}, None)
            if not error < _DIVERGED:
                raise FitError(
                    "The free run does not stay near the data, even after training. Check that physics blocks start "
                    "from sensible parameters and stay defined (no root or logarithm of a negative value), and that "
                    "any block which is not being trained is stable."
                )
            # Fitted physics may be faster than it was at the start.
            starts = [with_enough_substeps(system, tapes(system, self.train), fitted=True)]
            if starts[0].substeps == system.substeps:
                return system


def train(
    system: System,
    kept: Collection[Outputs],
    records: Sequence[Record],
    stop: Sequence[Record],
    options: Training,
    columns: Collection[str],
) -> tuple[System, tuple[Step, ...], dict[str, float]]:
    """Fit the blocks that are not `kept`. Returns the system, its history, and each output's one-step RMSE."""
    graph = system.graph
    records, stop = ([data.with_derived(record, graph) for record in group] for group in (records, stop))
    system = data.with_scales(system, records)
    fresh = [outputs for outputs in graph.blocks if outputs not in kept]
    schedule = _Schedule(set(declared(graph, fresh)) - set(declared(graph, kept)), records, stop, options, [])
    learners = [outputs for outputs in fresh if schedule.trained(graph, [outputs]) and options.iterations != 0]
    if learners and not all(data.scored_rows(graph, group) for group in (records, stop) if group):
        raise DataError(
            f"A log has no readings of {listed(graph.outputs)} after its first {graph.warmup} rows, which are warm-up."
        )
    # A few physics parameters cannot overfit, so they get every row.
    if not stop and any(graph.blocks[outputs].scaled for outputs in learners):
        schedule.train, schedule.stop = data.hold_out(graph, records)
    if options.iterations != 0:
        data.require_teachable(graph, fresh, records, columns)
    system = schedule.started(system, [outputs for outputs in fresh if outputs not in learners], records, 0)
    system = schedule.started(system, learners, schedule.train, 0)
    system = with_enough_substeps(system, tapes(system, records), fitted=False)

    alone = [outputs for outputs in learners if schedule.can_train_alone(graph, outputs)]
    untrained = [outputs for outputs in learners if outputs not in alone]
    joint = learners if options.joint and len(graph.blocks) > 1 else untrained
    first, system = system, schedule.one_by_one(system, alone)
    if joint:
        # Blocks that are each good alone can be bad together, where the signals that they read are collinear.
        if alone and schedule.error(system) > 2 * schedule.error(first):
            system = first
        system = schedule.together(system, joint, untrained)
    return system, tuple(schedule.steps), _one_step_errors(system, records)


def _one_step_errors(system: System, records: Sequence[Record]) -> dict[str, float]:
    errors = [np.empty((0, len(system.graph.row)))]
    for tape in tapes(system, records):
        for _, origin, rows in tape.ahead(system, 1):
            errors.append(rows - tape.readings[tape.lead + origin + 1 :][: len(rows)])
    usable = np.ma.masked_invalid(np.concatenate(errors))
    with np.errstate(over="ignore"):
        return {
            name: float(np.sqrt((e**2).mean())) for name, e in zip(system.graph.row, usable.T, strict=True) if e.count()
        }
