"""The structures that compete for a group of outputs, and their cross-validated errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from ...subnets import ARX, Block, DataError, Dense, StateSpace
from ...subnets.arrays import Floats, padded
from ...subnets.blocks.block import Outputs
from ...subnets.graph.system import System
from ...subnets.graph.tape import Record
from ...subnets.graph.wiring import Graph
from ...subnets.training.committee import Committee
from ...subnets.training.data import hold_out
from ...subnets.training.stage import Held, Outcome, Stage, free_run_squares, tapes
from ...subnets.training.starting import started
from .screening import Proposal

FOLDS = 5
_PROBABLE = 0.6745  # standard errors: half of all errors are larger
# A linear screen can miss lags that only act together with others, so a net gets a few in any case.
_LEAST_NET_LAGS, _NET_LAGS, _NET_FEEDBACK = 3, 6, 3
Blocks = dict[Outputs, Block]


@dataclass(eq=False)
class Candidate:
    blocks: Blocks
    squares: dict[int, Floats] = field(default_factory=dict)
    """By fold: ``[2, outputs]``, the sums of squared errors over the variances, and their counts."""
    committee: Committee | None = None
    stages: list[Stage] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def block(self) -> Block:
        return next(iter(self.blocks.values()))

    @property
    def size(self) -> int:
        return sum(block.member().count(*outputs) for outputs, block in self.blocks.items())

    def error(self, folds: Sequence[int] | None = None) -> float:
        """The free-run RMSE over the standard deviation, averaged over the outputs."""
        if not self.squares:
            return np.inf
        squares, counts = np.sum([self.squares[fold] for fold in folds or self.squares], axis=0)
        return float(np.sqrt(squares / np.maximum(counts, 1)).mean())


def sparse_graph(proposals: Mapping[str, Proposal]) -> Blocks:
    return {(name,): ARX(proposal.reads, feedback=proposal.feedback) for name, proposal in proposals.items()}


def _first_lags(proposals: Mapping[str, Proposal], count: int, least: int = 1) -> dict[str, list[int]]:
    """For each read, the first `count` lags of every edge."""
    lags: dict[str, set[int]] = {}
    for proposal in proposals.values():
        for name, run in proposal.reads.items():
            lags.setdefault(name, set()).update(
                run if name in proposal.given else run[:count],
                range(run[0], run[0] + (1 if name in proposal.given else least)),
            )
    return {name: sorted(own) for name, own in lags.items()}


def state_space(proposals: Mapping[str, Proposal], states: int, **options: Any) -> Blocks:
    """The states are the memory, so an edge needs only its dead time, and the next lag for a part of a sample."""
    reads = {name: lags if lags[-1] else [0, 1] for name, lags in _first_lags(proposals, 2).items()}
    return {tuple(proposals): StateSpace(reads, states=states, **options)}


def dense(proposals: Mapping[str, Proposal], hidden: int, members: int) -> Blocks:
    feedback = min(max(proposal.feedback for proposal in proposals.values()), _NET_FEEDBACK)
    return {
        tuple(proposals): Dense(
            _first_lags(proposals, _NET_LAGS, _LEAST_NET_LAGS), feedback=feedback, hidden=hidden, members=members
        )
    }


class Judge:
    """Scores any candidate for `outputs` on the same rows, after the same warm-up."""

    def __init__(self, blank: System, records: Sequence[Record], outputs: Outputs, warmup: int) -> None:
        self.blank, self.records, self._outputs, self._warmup = blank, records, outputs, warmup
        self._folds = [hold_out(outputs, warmup, records, fold, FOLDS) for fold in range(FOLDS)]

    def system(self, blocks: Blocks) -> System:
        graph = Graph(blocks, self.blank.scales)
        return replace(self.blank, graph=graph).with_state_scales()

    def start(self, blocks: Blocks, records: Sequence[Record] | None = None) -> System:
        return started(self.system(blocks), blocks, records or self.records, 0, 0)

    def squares(self, system: System, fold: int) -> Floats:
        train, stop = self._folds[fold]
        with np.errstate(all="ignore"):
            squares = free_run_squares(system, system.theta, tapes(system, stop or train), self._warmup)
        return squares[:, [system.graph.row.index(name) for name in self._outputs]]

    def luck(self, blocks: Blocks) -> float:
        """The probable error of one fold's RMSE, as a share of it. Errors that repeat their neighbours count less."""
        system, repeats = self.start(blocks), []
        with np.errstate(all="ignore"):
            errors = np.vstack(
                [tape.play(system, self._warmup).rows - tape.readings for tape in tapes(system, self.records)]
            )
        for name in self._outputs:
            series = errors[:, system.graph.row.index(name)]
            series = series[np.isfinite(series)]
            series = np.clip(series - np.median(series), -1e100, 1e100)
            products = scipy.signal.correlate(series, series, method="fft")[len(series) - 1 :][: len(series) // 20 + 1]
            repeats.append((2 * np.sum((products / (products[0] or 1)) ** 2) - 1) / len(series))
        return float(_PROBABLE * np.sqrt(max(np.mean(repeats), 0) * FOLDS / 2))

    def held(self, blocks: Blocks) -> list[Held]:
        return [Held(self.start(blocks, train), stop) for train, stop in self._folds]

    def untrained(self, blocks: Blocks, widest: Blocks | None = None) -> Candidate:
        """Cross-validate what needs no iteration. Padded with zeros to the `widest`, all sizes compile once."""
        candidate, runner = Candidate(blocks), self.system(widest or blocks)
        try:
            for fold, (train, _) in enumerate(self._folds):
                values = self.start(blocks, train).values
                values = {
                    key: padded(values[key], parameter.mask.shape) for key, parameter in runner.parameters.items()
                }
                candidate.squares[fold] = self.squares(replace(runner, values=values), fold)
        except DataError:  # too few complete rows for this one
            candidate.squares = {}
        return candidate
