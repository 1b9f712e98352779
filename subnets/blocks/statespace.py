"""A block with hidden states."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Floats, bridged
from ..compiling import times
from ..errors import DataError, StructureError, listed, whole
from .block import Block, Kernel, Outputs, Parameter, Tap
from .dense import MAX_HIDDEN
from .lagged import MAX_MEMBERS, Lags, Reads, lags_by_read
from .subspace import MOST_CARRY, realise

MAX_STATES = 100
_WARMUP = 16
_WEIGHT_SPREAD, _THRESHOLD_SPREAD = 0.7, 0.5
_PRIORS = {"linear": 1.0, "hidden": 1.0, "threshold": 1.0, "output": 0.3}


def _state_space(w: dict[str, Array], taps: Array) -> Array:
    members, states, drives = w["B"].shape
    _, outputs, directs = w["D"].shape
    x, reading, u, v, v_before = jnp.split(taps, np.cumsum([members * states, outputs, drives, directs]))

    def net(name: str, x: Array, given: Array) -> Array:
        seen = jnp.hstack([x, jnp.broadcast_to(given, (members, len(given)))])
        return times(w[f"{name} output"], jnp.tanh(times(w[f"{name} hidden"], seen) + w[f"{name} threshold"]))

    def output(x: Array, v: Array) -> Array:
        return (times(w["C"], x) + times(w["D"], v) + w["c"] + net("g", x, v)).mean(0)

    x = x.reshape(members, states)
    error = reading - output(x, v_before)
    x = times(w["A"], x) + times(w["B"], u) + w["a"] + w["pace"] * net("f", x, u) + times(w["K"], error)
    return jnp.concatenate([output(x, v) + MOST_CARRY * jnp.tanh(w["carry"]).mean(0) * error, x.ravel()])


@dataclass(frozen=True)
class StateSpace(Block):
    """One or more outputs of common hidden states, with u the reads at lags from 1, and v those at lag 0:

        x[t] = A x[t-1] + B u + a + f(x[t-1], u) + K e[t-1]
        y[t] = C x[t] + D v + c + g(x[t], v) + carry e[t-1]

    f and g are nets. e is y less the rest of its equation. Through it a reading corrects the states and the next
    predictions, and in a free run it dies away.

    >>> StateSpace({"steam": [1], "feed": [18]}, states=3).count("T2", "L2")
    37
    """

    reads: Reads
    """Signals or expressions, or a mapping from each to its own lags."""
    _: KW_ONLY
    lags: Lags | None = None
    """As for the other blocks. The default is 1, since the states are the memory."""
    states: int = 4
    hidden: int = 0
    """The tanh neurons in each of f and g. With none, the block is linear."""
    members: int = 1
    """Train this many blocks, each stopped on other rows, and average their outputs. Each keeps its own states."""
    refine: bool = True
    """Go on from subspace identification to minimise the free-run error."""

    def __post_init__(self) -> None:
        lags = lags_by_read(self.reads, self.lags, 1)
        if not any(lag for own in lags.values() for lag in own):
            raise StructureError("Nothing drives the states of this StateSpace block. Give a read a lag of 1 or more.")
        object.__setattr__(self, "reads", lags)
        object.__setattr__(self, "lags", None)
        whole(self.states, "states", 1, MAX_STATES)
        whole(self.hidden, "hidden", 0, MAX_HIDDEN)
        whole(self.members, "members", 1, MAX_MEMBERS)

    @property
    def kernel(self) -> Kernel:
        return _state_space

    @property
    def is_plain(self) -> bool:
        return True

    @property
    def is_random(self) -> bool:
        return self.hidden > 0

    @property
    def warmup(self) -> int:
        return _WARMUP

    def member(self) -> Block:
        return replace(self, members=1)

    def merged(self, members: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
        return {name: np.concatenate([member[name] for member in members]) for name in members[0]}

    def hidden_states(self, outputs: Outputs) -> Outputs:
        return tuple(f"state {i + 1} of {outputs[0]}" for i in range(self.members * self.states))

    def _inputs(self) -> tuple[list[Tap], list[Tap]]:
        assert isinstance(self.reads, Mapping)
        taps = [Tap(signal, int(lag)) for signal, own in self.reads.items() for lag in np.ravel(own)]
        return [tap for tap in taps if tap.lag], [tap for tap in taps if not tap.lag]

    def taps(self, outputs: Outputs) -> tuple[Tap, ...]:
        drives, directs = self._inputs()
        if own := [name for name in outputs if name in self.reads]:
            raise StructureError(
                f"A StateSpace block remembers through its states. Remove {listed(own)} from its reads."
            )
        before = [Tap(name, 1) for name in (*self.hidden_states(outputs), *outputs)]
        return (*before, *drives, *directs, *(Tap(name, 1) for name, _ in directs))

    def parameters(self, outputs: Outputs) -> dict[str, Parameter]:
        n, p, (drives, directs) = self.states, len(outputs), map(len, self._inputs())
        shapes = {"A": (n, n), "B": (n, drives), "a": (n,), "C": (p, n), "D": (p, directs), "c": (p,), "K": (n, p)}
        shapes |= {"carry": (p,), "pace": (n,)}
        for net, seen, width in (("f", n + drives, n), ("g", n + directs, p)):
            layers = {"hidden": (self.hidden, seen), "threshold": (self.hidden,), "output": (width, self.hidden)}
            shapes |= {f"{net} {name}": shape for name, shape in layers.items()}
        return {
            name: Parameter(
                np.ones((self.members, *shape), bool),
                trained=self.refine and name != "pace",
                prior=_PRIORS[name[2:] if " " in name else "linear"],
                saturates=name.endswith("output"),
            )
            for name, shape in shapes.items()
        }

    def start(self, outputs: Outputs, x: Floats, y: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """Subspace identification, with silent nets."""
        drives, directs = map(len, self._inputs())
        u, v, _ = np.split(x[:, self.members * self.states + len(outputs) :], [drives, drives + directs], axis=1)
        # Sparse readings leave no complete stretch. Lines between them serve for the start, and for nothing else.
        lines = np.column_stack([bridged(series) for series in y.T])
        linear = realise(u, v, y, self.states) or realise(u, v, lines, self.states)
        if linear is None:
            raise DataError(
                f"There are too few rows in which {listed(outputs)} and all that its StateSpace block reads are "
                "measured. Give more data, or use a block with fewer reads."
            )
        weights: dict[str, Array] = {
            name: np.zeros(parameter.mask.shape) for name, parameter in self.parameters(outputs).items()
        }
        for net in "fg":
            shape = weights[f"{net} hidden"].shape
            weights[f"{net} hidden"] = _WEIGHT_SPREAD * rng.normal(size=shape) / np.sqrt(shape[-1])
            weights[f"{net} threshold"] = _THRESHOLD_SPREAD * rng.normal(size=shape[:-1])
        return weights | {name: weights[name] + value for name, value in linear._asdict().items()}
