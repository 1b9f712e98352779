"""What every block kind provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Flags, Floats

Outputs = tuple[str, ...]
Kernel = Callable[[dict[str, Array], Array], Array]
OPEN = (-np.inf, np.inf)


class Tap(NamedTuple):
    """A signal as it was `lag` rows ago."""

    signal: str
    lag: int


@dataclass(frozen=True, eq=False)
class Parameter:
    """One array of a block's parameters."""

    mask: Flags
    """True where an entry exists. The others are zero for ever."""
    trained: bool = True
    """False keeps the starting value."""
    prior: float = np.inf
    """How far an entry is expected to move from its start: the standard deviation of the ridge penalty."""
    size: float = 1.0
    """A typical magnitude, in which the trainer measures its steps."""
    saturates: bool = False
    """Whether it weighs a bounded term, which is flat far from the data. The graph must be stable without it."""
    bounds: tuple[float, float] = OPEN
    adapts: bool = False
    """Whether a soft sensor may correct it from lab results."""


class Block(ABC):
    """A prediction of one or more signals from taps.

    A kind gives its taps, its parameters, their starting values, and its mathematics as one pure JAX
    function. Derivatives, training and the lowering to CasADi follow from those.
    """

    members = 1
    """How many smaller blocks it is the average of."""

    @property
    def scaled(self) -> bool:
        """Whether the kernel works on standardised signals rather than in engineering units."""
        return True

    @property
    def is_rate(self) -> bool:
        """Whether the kernel gives the rate of change of the outputs, for the graph to integrate."""
        return False

    @property
    def limits(self) -> tuple[float, float]:
        """Within which the graph keeps the outputs that it integrates."""
        return OPEN

    @property
    def stacks(self) -> bool:
        """Whether zeros appended to the taps and parameters are harmless, so that blocks can run as one."""
        return False

    @property
    def is_plain(self) -> bool:
        """Whether the kernel is known to be elementwise arithmetic and sums, and nothing else."""
        return self.stacks

    @property
    def is_random(self) -> bool:
        """Whether `start` draws random numbers, so that restarts differ."""
        return False

    @property
    def shared(self) -> Mapping[str, float]:
        """The scalar parameters that belong to the whole plant by name, with their starting values."""
        return {}

    @property
    def warmup(self) -> int:
        """The rows of readings that settle its hidden states."""
        return 0

    def hidden_states(self, outputs: Outputs) -> Outputs:
        """Signals of its own, which no log holds. Its kernel gives them after the outputs, and its taps read them."""
        return ()

    @property
    def summary(self) -> str:
        """Its kind and size, for tables."""
        sizes = [(getattr(self, key, 0), word) for key, word in (("states", "states"), ("hidden", "neurons"))]
        words = [f"{size} {word}" for size, word in sizes if size] + [f"{self.members} members"] * (self.members > 1)
        return ", ".join([type(self).__name__, *words])

    def sharing(self, pool: Mapping[str, Block]) -> Block:
        """This block, knowing which block of the plant declares each shared parameter."""
        return self

    def member(self) -> Block:
        return self

    def merged(self, members: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
        """The parameters of the average, from those of its members."""
        return dict(members[0])

    def connection_weights(self, values: Mapping[str, Floats]) -> Floats | None:
        """``[outputs, taps]``: the products of the weights along every path from a tap, summed. None if it has none."""
        return None

    def neurons(self, outputs: Outputs, values: Mapping[str, Floats], x: Floats) -> dict[str, Floats]:
        """Each hidden neuron's output over the taps ``x[rows, k]``, under a name that says what it sees."""
        return {}

    def initial_values(self, outputs: Outputs) -> Mapping[str, float]:
        """Where outputs start when a record has no reading of them."""
        return {}

    @property
    @abstractmethod
    def kernel(self) -> Kernel:
        """``kernel(parameters, taps[k]) -> outputs[n]``. Equal kernels are compiled once."""

    @abstractmethod
    def taps(self, outputs: Outputs) -> tuple[Tap, ...]:
        """What the kernel reads, in order."""

    @abstractmethod
    def parameters(self, outputs: Outputs) -> dict[str, Parameter]:
        """The kernel's parameter arrays, by name."""

    @abstractmethod
    def start(self, outputs: Outputs, x: Floats, y: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """Starting values, from the taps ``x[rows, k]`` and targets ``y[rows, n]``.

        NaN is not measured, and a row of it lies between records.
        """

    def count(self, *outputs: str) -> int:
        """The number of parameters when the block predicts `outputs` (by default, one signal)."""
        return sum(int(parameter.mask.sum()) for parameter in self.parameters(outputs or ("",)).values())
