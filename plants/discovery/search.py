"""The contest between block kinds and sizes for one group of outputs. A tie goes to the simpler."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...subnets import DataError, StateSpace
from ...subnets.errors import listed
from ...subnets.training.committee import Committee
from ...subnets.training.options import Training
from ...subnets.training.schedule import Fit, Step
from ...subnets.training.stage import is_stable, outcomes_of
from .candidates import FOLDS, Blocks, Candidate, Judge, dense, sparse_graph, state_space
from .screening import Proposal

KINDS = ("ARX", "StateSpace", "Dense")
_ORDERS = (1, 2, 3, 4, 6, 8, 12)
_ROWS_PER_PARAMETER = 6
_MOST_PARAMETERS = 1200
_MOST_WORK = 1e7  # parameters times readings, for a wider net
_FEW_READINGS = 4000  # up to which five members are cheap, and are needed
# The shares by which a candidate must lower the error of a simpler one. A trained one has stopped on the very rows
# that judge it, and a net has more room to suit them by luck: it must win by their probable error, within a range.
_TIE, _TRAINED_TIE, _NET_TIE, _MOST_TIE, _WIDER_TIE = 0.02, 0.04, 0.1, 0.4, 0.1
_EXACT = 1e-5
_BEHIND = 1.3  # the factor by which a candidate may trail after one fold, and go on
_NONLINEAR = 0.6  # a net's error over the linear one, below which it is worth trying more neurons


def _beats(error: float, other: float, tie: float) -> bool:
    return error + _EXACT < (1 - tie) * other


def _simplest(candidates: Iterable[Candidate]) -> Candidate:
    ranked = sorted(candidates, key=lambda candidate: candidate.size)
    least = min(candidate.error() for candidate in ranked)
    return next(candidate for candidate in ranked if not _beats(least, candidate.error(), _TIE))


@dataclass
class Search:
    judge: Judge
    alone: Mapping[str, Proposal]
    """What each output reads of the inputs."""
    wired: Mapping[str, Proposal]
    """And what it reads when it may read the other outputs too."""
    options: Training
    kinds: Collection[str]
    nonlinear: bool
    must_train: bool
    tried: list[Candidate] = field(default_factory=list)

    @property
    def _readings(self) -> int:
        return sum(int(np.isfinite(record[name]).sum()) for record in self.judge.records for name in self.alone)

    def _fits(self, blocks: Blocks, work: float = np.inf) -> bool:
        return Candidate(blocks).size <= min(
            self._readings / _ROWS_PER_PARAMETER, _MOST_PARAMETERS, work / self._readings
        )

    def _untrained(self) -> tuple[Candidate, int]:
        """The best that needs no iteration, and the best number of states."""
        graphs = [sparse_graph(self.alone), *[sparse_graph(self.wired)] * (self.wired != self.alone)]
        self.tried += map(self.judge.untrained, graphs)
        if not any(proposal.reads for proposal in self.alone.values()):
            return _simplest(self.tried), 0
        if "StateSpace" not in self.kinds:
            return _simplest(self.tried), 1
        sizes = [state_space(self.alone, states, refine=False) for states in _ORDERS]
        sizes = [sizes[0], *filter(self._fits, sizes[1:])]
        spaces = [self.judge.untrained(blocks, sizes[-1]) for blocks in sizes]
        self.tried += spaces
        block = _simplest(spaces).block
        assert isinstance(block, StateSpace)
        return _simplest(self.tried if "ARX" in self.kinds else spaces), block.states

    def _entered(self, blocks: Blocks) -> Candidate:
        committee = Committee(self.judge.system(blocks), self.judge.records, [], self.options)
        self.tried.append(Candidate(blocks, committee=committee, stages=committee.stages()))
        return self.tried[-1]

    def _train(self, candidates: Sequence[Candidate], members: int, label: str) -> None:
        """Each one's members, up to that many."""
        waiting = [(one, stage) for one in reversed(candidates) for stage in one.stages[len(one.outcomes) : members]]
        outcomes = outcomes_of(
            [stage for _, stage in waiting], self.options.executor, f"{label} {listed(self.alone, 3)}"
        )
        for (one, _), outcome in zip(waiting, outcomes, strict=True):
            fold = len(one.outcomes) * (FOLDS - 1) // (len(one.stages) - 1)
            one.outcomes.append(outcome)
            one.squares[fold] = self.judge.squares(outcome.system, fold)

    def _trained(self, states: int, rival: Candidate) -> list[Candidate]:
        """The finalists, simplest first."""
        # With many readings, one fold is enough to tell which candidates are worth the others.
        members, trial, hidden = (FOLDS, FOLDS, 4) if self._readings <= _FEW_READINGS else (3, 1, 8)
        to_beat = rival.error(range(trial))
        order = int(np.clip(states, 4, max(4, min(2 * len(self.alone), 8))))
        makers: dict[str, Callable[[int], Blocks]] = {
            "Dense": lambda hidden: dense(self.alone, hidden, members),
            "StateSpace": lambda hidden: state_space(self.alone, order, hidden=hidden, members=members),
        }
        linear = [self._entered(state_space(self.alone, states, members=members))] if "StateSpace" in self.kinds else []
        allowed = [make for kind, make in makers.items() if kind in self.kinds and self.nonlinear]
        nets = {self._entered(make(hidden)): make for make in allowed if self._fits(make(hidden))}
        if not (finalists := [*linear, *nets]):
            return []
        self._train(finalists, trial, "Trying block kinds for")
        best = min(finalists, key=Candidate.error)
        if (
            best in nets
            and best.error() < _NONLINEAR * min(to_beat, *map(Candidate.error, linear), np.inf)
            and self._fits(nets[best](2 * hidden), _MOST_WORK)
        ):
            wider = self._entered(nets[best](2 * hidden))
            self._train([wider], trial, "Trying more neurons for")
            if _beats(wider.error(), best.error(), _WIDER_TIE):
                finalists[finalists.index(best)] = wider
        least = min(to_beat, *map(Candidate.error, finalists))
        finalists = [one for one in finalists if one.error() <= _BEHIND * least]
        self._train(finalists, members, "Cross-validating")
        return finalists

    def run(self) -> tuple[Blocks, Fit]:
        best, states = self._untrained()
        rival = Candidate(best.blocks)
        if best.squares and type(best.block).__name__ in self.kinds:
            system = self.judge.start(best.blocks)
            if not self.options.stable or is_stable(system, self.judge.records):
                # A trained candidate starts from a fit to every row, and leaves it where that pays. So the one to beat
                # is scored midway between having seen each fold and not.
                rival.squares = {
                    k: np.sqrt(self.judge.squares(system, k) * unseen) for k, unseen in best.squares.items()
                }
        luck = np.clip(self.judge.luck(best.blocks), _NET_TIE, _MOST_TIE) if best.squares else _NET_TIE
        for one in self._trained(states, rival) if states and rival.error() > _EXACT else ():
            tie = luck if one.block.is_random and not rival.block.is_random else _TRAINED_TIE
            if _beats(one.error(), rival.error(list(one.squares)), tie):
                best = rival = one
        if not np.isfinite(best.error()):
            raise DataError(
                f"No model follows the readings of {listed(self.alone)}: there are too few. Give a longer log."
            )
        steps = [
            Step(self._label(one), 0, sum(o.iterations for o in one.outcomes), one.error() ** 2, one is best)
            for one in self.tried
        ]
        if not best.committee:
            blocks = {
                key: replace(block, refine=True) if self.must_train else block  # pyright: ignore[reportArgumentType]
                for key, block in best.blocks.items()
            }
            return blocks, Fit(self.judge.start(best.blocks), steps, self.judge.held(best.blocks))
        system, held = best.committee.average(best.stages, best.outcomes)
        return best.blocks, Fit(system, steps, held)

    def _label(self, one: Candidate) -> str:
        is_wired = any(
            tap.signal in self.alone and tap.signal not in key for key, b in one.blocks.items() for tap in b.taps(key)
        )
        remarks = [", reading each other"] * is_wired + [", on one fold only"] * (len(one.squares) == 1)
        return f"{', '.join(self.alone)}: {one.block.summary}{''.join(remarks)}"
