"""Who reads whom: the order of evaluation and the layout of the delay line. Names only, no numbers."""

import graphlib
import heapq
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import jax
import numpy as np

from ..blocks.block import OPEN, Block, Outputs, Tap
from ..blocks.physics import Physics
from ..compiling import float64
from ..errors import StructureError, listed, whole
from ..expression import Expression

MAX_OUTPUTS = 1000
MAX_LINE = 5000
MAX_WEIGHTS = 1_000_000
"""Of one block, with those that it leaves unconnected."""
# FIC-101 would otherwise be read as a subtraction.
_TAG = re.compile(r"\w+-\d\w*(-\w+)*")


@dataclass(frozen=True)
class Node:
    """What one step evaluates at once: a block, or all the rate blocks with the static blocks that feed them."""

    outputs: Outputs
    taps: tuple[Tap, ...]
    blocks: tuple[Outputs, ...]
    integrates: bool = False


def _expression(read: str) -> Expression | None:
    """The expression that a read spells, or None where it is a plain name."""
    if read.isidentifier() or _TAG.fullmatch(read):
        return None
    try:
        expression = Expression(read)
    except StructureError:
        if "`" in read:
            raise
        return None
    return expression if expression.names else None


@float64
def check_kernel(outputs: Outputs, block: Block) -> None:
    """Trace a block once, so that a mistake in it is found now and is blamed on it."""
    masks = {name: parameter.mask for name, parameter in block.parameters(outputs).items()}
    if (size := sum(mask.size for mask in masks.values())) > MAX_WEIGHTS:
        raise StructureError(
            f"The block for {listed(outputs)} has room for {size:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use fewer lags, neurons or members."
        )
    parameters = {name: np.zeros(mask.shape) for name, mask in masks.items()}
    try:
        result = jax.eval_shape(block.kernel, parameters, np.zeros(len(block.taps(outputs))))
    except TypeError as error:
        raise StructureError(
            f"JAX cannot trace the block for {listed(outputs)}. Write it with jax.numpy, and with jnp.where in place "
            f"of if. JAX said: {str(error).splitlines()[0]}"
        ) from error
    if result.shape != (len(outputs) + len(block.hidden_states(outputs)),):
        raise StructureError(
            f"The block for {listed(outputs)} gives {result.size} value(s) for {len(outputs)} output(s)."
        )


def _with_shared_parameters(blocks: Mapping[Outputs, Block]) -> dict[Outputs, Block]:
    pool: dict[str, Block] = {}
    for block in blocks.values():
        for name, value in block.shared.items():
            if (other := pool.setdefault(name, block).shared[name]) != value:
                raise StructureError(
                    f"The parameter {name!r} starts at both {other:g} and {value:g}. Blocks share parameters "
                    "by name: give it one value, or rename one of them."
                )
            own, chosen = (one.parameters(())[name] for one in (block, pool[name]))
            if not own.trained or (chosen.trained and own.bounds != OPEN):
                pool[name] = block
    return {outputs: block.sharing(pool) for outputs, block in blocks.items()}


class Graph:
    """Blocks wired by signal name.

    A read that is an expression becomes a static block of its own, named by its text, unless it is among
    the `columns` of the data.
    """

    def __init__(self, blocks: Mapping[Outputs, Block], columns: Collection[str] = ()) -> None:
        whole(sum(map(len, blocks)), "The number of predicted signals", 1, MAX_OUTPUTS)
        self.blocks = _with_shared_parameters(blocks)
        self._delays: dict[str, dict[str, int]] = {}
        self.outputs = tuple(name for outputs in blocks for name in outputs)
        """The signals that the user's blocks predict."""
        self.states = tuple(name for outputs, block in blocks.items() for name in block.hidden_states(outputs))
        """The signals that blocks keep to themselves."""
        self._check_names()
        derived = [read for read in self._reads() if read not in columns and read not in (*self.outputs, *self.states)]
        self.derived = tuple(read for read in derived if _expression(read))
        self.blocks |= {(read,): Physics(read, algebraic=True) for read in self.derived}
        self.owner = {name: outputs for outputs in self.blocks for name in self.results(outputs)}
        self.inputs = tuple(read for read in self._reads() if read not in self.owner)
        self.static = tuple(name for name, outputs in self.owner.items() if self._is_static(outputs))
        """The predicted signals that depend on their own row alone."""

        self.stages = self._stages()
        """Groups of like nodes. A stage reads the same row of earlier stages only."""
        nodes = [node for stage in self.stages for group in stage for node in group]
        self.row = tuple(name for node in nodes for name in node.outputs)
        """Every predicted signal, in the order in which a step gives them."""
        taps = dict.fromkeys(tap for node in nodes for tap in node.taps)
        deepest = dict(sorted(taps))
        if (slots := sum(deepest.get(name, 0) for name in self.row)) > MAX_LINE:
            raise StructureError(
                f"The longest lags of the predicted signals add up to {slots:,}, and the limit is {MAX_LINE:,}. "
                "Use a longer dt."
            )
        self.line = tuple(Tap(name, lag + 1) for name in self.row for lag in range(deepest.get(name, 0)))
        """The delay line: as much of each predicted signal's past as is read."""
        self.exogenous = tuple(tap for tap in taps if tap.signal not in self.owner)
        self.memory = max(deepest.values(), default=0)
        """The longest lag."""
        self.warmup = self.memory + max(block.warmup for block in self.blocks.values())
        """The rows of readings that a free run needs before it."""

    def results(self, outputs: Outputs) -> Outputs:
        """All that a block's kernel gives."""
        return (*outputs, *self.blocks[outputs].hidden_states(outputs))

    def stands_alone(self, outputs: Outputs) -> bool:
        """Whether a block reads nothing but itself and what the inputs give."""
        sources = {source for name in outputs for source in self.delays(name)}
        return all(name in (*self.results(outputs), *self.inputs, *self.derived) for name in sources)

    def is_in_a_loop(self, outputs: Outputs) -> bool:
        """Whether a block's signals come back to it through another block that is predicted."""
        reads = {tap.signal for tap in self.blocks[outputs].taps(outputs)} - set(self.results(outputs))
        others = {source for read in reads for source in self.delays(read)} & set(self.outputs) - set(outputs)
        return any(name in self.delays(other) for other in others for name in outputs)

    def _reads(self) -> Iterable[str]:
        return dict.fromkeys(tap.signal for outputs, block in self.blocks.items() for tap in block.taps(outputs))

    def _check_names(self) -> None:
        shared = {name for block in self.blocks.values() for name in block.shared}
        for name in self.outputs:
            if self.outputs.count(name) > 1:
                raise StructureError(f"Two blocks predict {name!r}. Keep one of them.")
        for name in shared.intersection([*self.outputs, *self._reads()]):
            raise StructureError(f"{name!r} is both a signal and a parameter. Rename one of them.")

    def _is_static(self, outputs: Outputs) -> bool:
        block = self.blocks[outputs]
        return not block.is_rate and not any(tap.lag for tap in block.taps(outputs))

    def _levels(self) -> dict[Outputs, int]:
        """How many same-row reads lie behind each block, in an order in which they can be evaluated."""
        needs = {
            outputs: [self.owner[name] for name, lag in block.taps(outputs) if not lag and name in self.owner]
            * (not block.is_rate)
            for outputs, block in self.blocks.items()
        }
        levels: dict[Outputs, int] = {}
        try:
            for outputs in graphlib.TopologicalSorter(needs).static_order():
                levels[outputs] = 1 + max((levels[other] for other in needs[outputs]), default=-1)
        except graphlib.CycleError as error:
            cycle = " -> ".join("/".join(outputs) for outputs in error.args[1])
            raise StructureError(
                f"These blocks read each other in the same row: {cycle}. Give one of the reads a lag of 1."
            ) from None
        return levels

    def _integrator(self, order: Iterable[Outputs]) -> Node:
        rates = [outputs for outputs, block in self.blocks.items() if block.is_rate]
        members, held = list(rates), {}
        for outputs in members:  # grows as feeding blocks are found
            for name, _ in self.blocks[outputs].taps(outputs):
                if name in self.static and self.owner[name] not in members:
                    members.append(self.owner[name])
                elif self.owner.get(name) not in members:
                    held[name] = None
        states = tuple(name for outputs in rates for name in outputs)
        feeders = [outputs for outputs in order if outputs in members and outputs not in rates]
        return Node(states, tuple(Tap(name, 1) for name in (*states, *held)), (*feeders, *rates), True)

    def _stages(self) -> list[list[list[Node]]]:
        levels = self._levels()
        stages: list[dict[object, list[Node]]] = [{} for _ in range(max(levels.values()) + 1)]
        for outputs, block in self.blocks.items():
            if not block.is_rate:
                like = (block.kernel, len(outputs)) if block.stacks else outputs
                stages[levels[outputs]].setdefault(like, []).append(
                    Node(self.results(outputs), block.taps(outputs), (outputs,))
                )
        if any(block.is_rate for block in self.blocks.values()):
            stages[0][None] = [self._integrator(levels)]
        return [list(stage.values()) for stage in stages]

    def delays(self, signal: str) -> dict[str, int]:
        """Every signal that can affect `signal`, itself included, with the fewest rows in which it does so."""
        if signal not in self._delays:
            self._delays[signal] = self._searched(signal)
        return self._delays[signal]

    def _searched(self, signal: str) -> dict[str, int]:
        found: dict[tuple[str, bool], int] = {}
        frontier = [(0, signal, False)]
        while frontier:
            delay, name, integrating = heapq.heappop(frontier)
            if (name, integrating) in found:
                continue
            found[name, integrating] = delay
            if outputs := self.owner.get(name):
                block = self.blocks[outputs]
                # A chain of rates, and of the static blocks between them, is integrated within one row.
                inside = block.is_rate or (integrating and name in self.static)
                for source, lag in block.taps(outputs):
                    heapq.heappush(frontier, (delay + lag + (inside and not integrating), source, inside))
        return {name: delay for (name, _), delay in reversed(found.items())}
