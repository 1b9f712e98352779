"""What Local, Dense and ARX share: lagged reads, and a linear path beside one hidden layer."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Flags, Floats
from ..compiling import times
from ..errors import StructureError, listed, whole
from ..frozen import Frozen
from .block import Block, Kernel, Outputs, Parameter, Tap

MAX_LAG = 1000
MAX_TAPS = 2000
MAX_MEMBERS = 20

# On standardised signals. Neurons start in the gentle part of tanh, and the tight prior on their output
# weights lets the net add to the linear path only what the data insists on.
_WEIGHT_SPREAD, _THRESHOLD_SPREAD = 0.35, 0.5
_PRIORS = {"bias": 1.0, "linear": 1.0, "hidden": 0.3, "threshold": 0.3, "output": 0.02}
_DIRECT = ("bias", "linear", "output")  # the prediction is linear in these

Lags = int | Sequence[int]
Reads = Sequence[str] | Mapping[str, Lags]


def network(weights: dict[str, Array], x: Array) -> Array:
    """y = bias + linear x + output tanh(hidden x + threshold)"""
    neurons = jnp.tanh(times(weights["hidden"], x) + weights["threshold"])
    return weights["bias"] + times(weights["linear"], x) + times(weights["output"], neurons)


def _spelled_out(lags: Lags, name: str) -> tuple[int, ...]:
    """3 means lags 1, 2 and 3; 0 means the same row."""
    if isinstance(lags, Iterable) and not isinstance(lags, str):
        return tuple(sorted({whole(lag, f"Each of {name}", 0, MAX_LAG) for lag in lags}))
    return tuple(range(1, whole(lags, name, 0, MAX_LAG) + 1)) or (0,)


def lags_by_read(reads: Reads, lags: Lags | None, default: int) -> Frozen[str, tuple[int, ...]]:
    reads = [reads] if isinstance(reads, str) else reads
    if not isinstance(reads, Iterable) or not all(isinstance(read, str) and read for read in reads):
        raise StructureError(f"reads must be a list of signal names, not {reads!r}.")
    if not isinstance(reads, Mapping):
        result = dict.fromkeys(reads, _spelled_out(default if lags is None else lags, "lags"))
    elif lags is None:
        result = {read: _spelled_out(own, f"the lags of {read!r}") for read, own in reads.items()}
    else:
        raise StructureError("Give the lags either in reads or as lags=, not both.")
    if not all(result.values()):
        raise StructureError("A list of lags is empty. Give each read at least one lag.")
    whole(sum(map(len, result.values())), "The number of lags that a block reads, over all its signals,", 0, MAX_TAPS)
    return Frozen(result)


def _usable(x: Floats, y: Floats) -> tuple[Flags, Flags]:
    """Rows and taps for least squares: the least measured taps go until enough rows are complete."""
    present, measured = np.isfinite(x), np.isfinite(y)
    taps = np.ones(x.shape[1], bool)
    for worst in np.argsort(present[measured].sum(0), kind="stable"):
        if (measured & present[:, taps].all(1)).sum() > taps.sum():
            break
        taps[worst] = False
    return measured & present[:, taps].all(1), taps


def _named_for(taps: Sequence[Tap]) -> str:
    """The one signal that they have in common, or else the one instant."""
    signal, lag = taps[0]
    if all(tap.signal == signal for tap in taps):
        return signal
    return f"t − {lag}" if lag else "t"


@dataclass(frozen=True)
class Lagged(Block):
    """A block that reads signals, and its own past, at chosen lags."""

    reads: Reads
    """Signals or expressions, or a mapping from each to its own lags."""
    _: KW_ONLY
    lags: Lags | None = None
    """A list, or a count: 3 means 1, 2, 3, and 0 means the same row. The default is 2."""
    feedback: Lags | None = None
    """The block's own lags; 0 for none. The default is `lags`, or 2 when `reads` is a mapping."""

    def __post_init__(self) -> None:
        lags, common = (
            lags_by_read(self.reads, self.lags, 2),
            _spelled_out(2 if self.lags is None else self.lags, "lags"),
        )
        feedback = common if self.feedback is None else _spelled_out(self.feedback, "feedback")
        object.__setattr__(self, "reads", lags)
        object.__setattr__(self, "lags", None)
        object.__setattr__(self, "feedback", tuple(lag for lag in feedback if lag))

    @property
    def stacks(self) -> bool:
        return True

    @property
    def kernel(self) -> Kernel:
        return network

    def taps(self, outputs: Outputs) -> tuple[Tap, ...]:
        assert isinstance(self.reads, Mapping)
        assert isinstance(self.feedback, tuple)
        lags = {**self.reads, **{name: self.feedback for name in outputs if name not in self.reads}}
        if not any(lags.values()):
            raise StructureError(f"The block for {listed(outputs)} reads nothing. Give it reads, or feedback.")
        return tuple(Tap(signal, lag) for signal, own in lags.items() for lag in _spelled_out(own, "lags"))

    @abstractmethod
    def connections(self, taps: Sequence[Tap]) -> Flags:
        """Which taps each hidden neuron sees: ``[neurons, taps]``."""

    @property
    @abstractmethod
    def has_linear_path(self) -> bool: ...

    @property
    def is_trained(self) -> bool:
        return True

    def parameters(self, outputs: Outputs) -> dict[str, Parameter]:
        hidden = np.tile(self.connections(self.taps(outputs)), (self.members, 1))
        (neurons, taps), count = hidden.shape, len(outputs)
        masks = {
            "bias": np.ones(count, bool),
            "linear": np.full((count, taps), self.has_linear_path),
            "hidden": hidden,
            "threshold": np.ones(neurons, bool),
            "output": np.ones((count, neurons), bool),
        }
        priors = _PRIORS if self.has_linear_path else dict.fromkeys(masks, np.inf)
        return {
            name: Parameter(mask, self.is_trained, priors[name], saturates=name == "output", adapts=name in _DIRECT)
            for name, mask in masks.items()
        }

    def connection_weights(self, values: Mapping[str, Floats]) -> Floats:
        return values["linear"] + values["output"] @ values["hidden"]

    def neurons(self, outputs: Outputs, values: Mapping[str, Floats], x: Floats) -> dict[str, Floats]:
        taps, traces, counts = self.taps(outputs), {}, Counter()
        activities = np.tanh(x @ values["hidden"].T + values["threshold"]).T
        for seen, trace in zip(self.parameters(outputs)["hidden"].mask, activities, strict=True):
            name = "neuron" if seen.all() else _named_for(list(compress(taps, seen)))
            counts[name] += 1
            traces[name, counts[name]] = trace
        return {f"{name} ({i})" if counts[name] > 1 else name: trace for (name, i), trace in traces.items()}

    def start(self, outputs: Outputs, x: Floats, y: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        """Least squares on the linear path with a silent net beside it; without that path, a random net."""
        hidden = np.tile(self.connections(self.taps(outputs)), (self.members, 1))
        (neurons, taps), count = hidden.shape, len(outputs)
        weights = {
            "bias": np.zeros(count),
            "linear": np.zeros((count, taps)),
            "hidden": _WEIGHT_SPREAD * rng.normal(size=hidden.shape) * hidden / np.sqrt(hidden.sum(1, keepdims=True)),
            "threshold": _THRESHOLD_SPREAD * rng.normal(size=neurons),
            "output": np.zeros((count, neurons)),
        }
        if not self.has_linear_path:
            return weights | {"output": rng.normal(size=(count, neurons)) * 0.3 / np.sqrt(neurons)}
        for i, target in enumerate(y.T):
            rows, used = _usable(x, target)
            design = np.column_stack([np.ones(rows.sum()), x[rows][:, used]])
            solution = np.linalg.lstsq(design, target[rows])[0]
            weights["bias"][i], weights["linear"][i, used] = solution[0], solution[1:]
        return weights


@dataclass(frozen=True, kw_only=True)
class Net(Lagged):
    """A lagged block that has hidden neurons."""

    linear: bool = True
    """A linear path beside the net, started from least squares. False gives the net of the source paper."""
    members: int = 1
    """Train this many nets, each stopped on other rows, and join them into one wider net."""

    def __post_init__(self) -> None:
        super().__post_init__()
        whole(self.members, "members", 1, MAX_MEMBERS)

    def member(self) -> Block:
        return replace(self, members=1)

    def merged(self, members: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
        each = {name: [member[name] for member in members] for name in members[0]}
        return {
            **{name: np.mean(each[name], axis=0) for name in ("bias", "linear")},
            **{name: np.concatenate(each[name]) for name in ("hidden", "threshold")},
            "output": np.hstack(each["output"]) / len(members),
        }

    @property
    def has_linear_path(self) -> bool:
        return self.linear

    @property
    def is_random(self) -> bool:
        return True
