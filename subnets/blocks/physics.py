"""First-principles blocks."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Floats
from ..compiling import within
from ..errors import StructureError, finite, require_known
from ..expression import Expression
from ..frozen import Frozen
from ..singular import WithFiniteSlopes
from .block import OPEN, Block, Kernel, Outputs, Parameter, Tap


@dataclass(frozen=True)
class _Equation:
    """The kernel of a physics block. It compares by value, so equal equations compile once."""

    source: Expression | Callable[..., Array]
    reads: tuple[str, ...]
    positional: bool
    limits: tuple[float, float]

    def __call__(self, parameters: dict[str, Array], x: Array) -> Array:
        signals = [x[i] for i in range(len(self.reads))]
        named = parameters | dict(zip(self.reads, signals, strict=True))
        if isinstance(self.source, Expression):
            result = self.source(named)
        else:
            result = self.source(*signals, **parameters) if self.positional else self.source(**named)
        return within(jnp.ravel(jnp.asarray(result, dtype=x.dtype)), *self.limits)


Range = tuple[float | None, float | None]


def _closed(given: Range, what: str) -> tuple[float, float]:
    if not isinstance(given, Sequence) or len(given) != 2:
        raise StructureError(f"Give {what} as a low and a high value, not {given!r}.")
    low, high = (
        edge if value in (None, edge) else finite(value, f"Each of {what}")
        for value, edge in zip(given, OPEN, strict=True)
    )
    if low >= high:
        raise StructureError(f"Of {what}, {low:g} is not below {high:g}. Exchange them.")
    return low, high


@dataclass(frozen=True)
class Physics(Block):
    """A signal's rate of change, or with `algebraic=True` its value, in engineering units.

    >>> level = Physics("(inflow - k * sqrt(level)) / area", params={"k": 0.5, "area": 2.0}, fixed=["area"])

    A function must be written with `jax.numpy`. Its arguments name the signals and parameters, and it
    returns one value for each output of the block.
    """

    equation: str | Callable[..., Array]
    _: KW_ONLY
    params: Mapping[str, float] = field(default_factory=dict)
    """Parameters and their starting values. A plant's physics blocks share them by name."""
    fixed: Sequence[str] = ()
    """The parameters that a fit leaves alone."""
    bounds: Mapping[str, Range] = field(default_factory=dict)
    """For parameters, the least and the greatest value that a fit may give them. None or infinity leaves one open."""
    low: float | None = None
    """The least value of the signal itself: 0 for a concentration."""
    high: float | None = None
    algebraic: bool = False
    reads: Sequence[str] | None = None
    """Signals to pass to a function by position, for tags that cannot be the names of arguments."""
    initial: float | Mapping[str, float] | None = None
    """The starting value where a record has no reading; a mapping for several outputs."""

    def __post_init__(self) -> None:
        if not isinstance(self.equation, str) and not callable(self.equation):
            raise StructureError(f"Physics takes an equation as text or a function, not {self.equation!r}.")
        if isinstance(self.equation, str) and self.reads is not None:
            raise StructureError("An equation in text names its own signals. Remove reads=.")
        params = {name: finite(value, f"The parameter {name!r}") for name, value in self.params.items()}
        object.__setattr__(self, "params", Frozen(params))
        object.__setattr__(self, "fixed", (self.fixed,) if isinstance(self.fixed, str) else tuple(self.fixed))
        object.__setattr__(self, "reads", None if self.reads is None else tuple(self.reads))
        if isinstance(self.initial, Mapping):
            object.__setattr__(self, "initial", Frozen(self.initial))
        require_known(params, self._names(), "a name in the equation")
        require_known([*self.fixed, *self.bounds], params, "one of params")
        bounds = {name: _closed(given, f"the bounds of {name!r}") for name, given in self.bounds.items()}
        object.__setattr__(self, "bounds", Frozen(bounds))
        for name, (low, high) in bounds.items():
            if not low <= params[name] <= high:
                raise StructureError(f"{name!r} starts at {params[name]:g}, outside its bounds. Start it within them.")
        _closed((self.low, self.high), "low and high")

    def _names(self) -> tuple[str, ...]:
        if isinstance(self.equation, str):
            return Expression(self.equation).names
        arguments = inspect.signature(self.equation).parameters.values()
        named = [a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
        names = [a.name for a in named if a.default is a.empty or a.name in self.params]
        return (*names, *self.params) if any(a.kind == a.VAR_KEYWORD for a in arguments) else tuple(names)

    def _signals(self) -> tuple[str, ...]:
        if self.reads is not None:
            return tuple(self.reads)
        return tuple(name for name in self._names() if name not in self.params)

    @property
    def scaled(self) -> bool:
        return False

    @property
    def is_rate(self) -> bool:
        return not self.algebraic

    @property
    def is_plain(self) -> bool:
        return isinstance(self.equation, str)

    @property
    def limits(self) -> tuple[float, float]:
        return _closed((self.low, self.high), "low and high")

    @property
    def shared(self) -> Mapping[str, float]:
        return self.params

    def sharing(self, pool: Mapping[str, Block]) -> Block:
        borrowed = {name: pool[name].shared[name] for name in self._names() if name in pool}
        declared = {name: pool[name].parameters(())[name] for name in borrowed}
        fixed = dict.fromkeys([*self.fixed, *(name for name, own in declared.items() if not own.trained)])
        bounds = {name: own.bounds for name, own in declared.items() if own.bounds != OPEN}
        for name in self.bounds.keys() & bounds.keys():
            if self.bounds[name] != bounds[name]:
                raise StructureError(f"Two blocks give {name!r} different bounds. State them once.")
        return replace(self, params=borrowed, fixed=list(fixed), bounds=bounds)

    def initial_values(self, outputs: Outputs) -> Mapping[str, float]:
        if self.initial is None:
            return {}
        given = self.initial if isinstance(self.initial, Mapping) else dict.fromkeys(outputs, self.initial)
        require_known(given, outputs, "an output of this block")
        return {name: finite(value, f"The initial value of {name!r}") for name, value in given.items()}

    @property
    def kernel(self) -> Kernel:
        source = Expression(self.equation) if isinstance(self.equation, str) else self.equation
        limits = self.limits if self.algebraic else OPEN
        return WithFiniteSlopes(_Equation(source, self._signals(), self.reads is not None, limits))

    def taps(self, outputs: Outputs) -> tuple[Tap, ...]:
        return tuple(Tap(signal, 0) for signal in self._signals())

    def parameters(self, outputs: Outputs) -> dict[str, Parameter]:
        return {
            name: Parameter(
                np.ones((), bool),
                trained=name not in self.fixed,
                size=abs(value) or 1.0,
                bounds=_closed(self.bounds.get(name, OPEN), name),
                adapts=name not in self.fixed,
            )
            for name, value in self.params.items()
        }

    def start(self, outputs: Outputs, x: Floats, y: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return {name: np.array(value) for name, value in self.params.items()}
