"""A model for other tools: as a CasADi function, and linearised as a python-control system."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import casadi
import jax.numpy as jnp
import numpy as np
import pandas as pd

from ...plants import Model
from ...subnets import Tap
from ...subnets.arrays import Array
from ...subnets.compiling import float64
from ...subnets.errors import CalandriaError, finite, listed, require_known
from ...subnets.graph.start import line_at
from .dynamics import dynamics
from .lowering import lower


@dataclass(frozen=True)
class Exported:
    function: casadi.Function
    """``x[k+1], y[k] = function(x[k], u[k])``, in engineering units."""
    states: tuple[str, ...]
    """A name alone is that signal now, and "steam[-2]" is two samples ago."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    _model: Model = field(repr=False)
    _signals: tuple[str, ...] = field(repr=False)

    def at(self, point: Mapping[str, float] | None = None) -> tuple[pd.Series, pd.Series]:
        """x and u of a plant that has long been at `point`. Other inputs are at their means, outputs at rest."""
        system, given = self._model.system, dict({} if point is None else point)
        require_known(given, [*self.inputs, *self.outputs], "a signal of the model")
        values = {name: system.scales[name].centre for name in self.inputs}
        values |= {name: finite(value, f"The value of {name!r}") for name, value in given.items()}
        values |= zip(system.graph.row, line_at(system, values)[1], strict=True)
        return pd.Series([values[name] for name in self._signals], self.states, float), pd.Series(values)[
            list(self.inputs)
        ]


@float64
def to_casadi(model: Model) -> Exported:
    """The model in discrete state-space form. The states of a physics plant are its own."""
    system, graph = model.system, model.system.graph
    # A signal that its own row's inputs do not reach is known a step ahead, and so is a state.
    is_state = np.array(
        [
            name not in graph.static and all(graph.delays(name).get(source, 1) for source in graph.inputs)
            for name in graph.row
        ]
    )
    past = [Tap(name, k) for name, lag in graph.exogenous for k in range(1, lag + 1)]
    taps = sorted(
        {*(Tap(name, 0) for name, is_one in zip(graph.row, is_state, strict=True) if is_one), *graph.line, *past},
        key=lambda tap: (tap.lag, [*graph.row, *graph.inputs].index(tap.signal)),
    )
    names = {tap: f"{tap.signal}[-{tap.lag}]" if tap.lag else tap.signal for tap in taps}
    u = [casadi.SX.sym(name) for name in graph.inputs]
    value: dict[Tap, Any] = {tap: casadi.SX.sym(name) for tap, name in names.items()}
    value |= {Tap(name, 0): symbol for name, symbol in zip(graph.inputs, u, strict=True)}

    def column(taps: Any, back: int = 0) -> casadi.SX:
        return casadi.vertcat(casadi.SX(0, 1), *(value.get(Tap(name, lag - back), 0) for name, lag in taps))

    def completed(line: Array, exogenous: Array, states: Array) -> Array:
        parameters = system.program.gather(system.theta)
        return system.program.step(
            parameters, line, exogenous, lambda part, at: jnp.where(is_state[at], states[at], part)
        )[0]

    now = [Tap(name, 0) for name in graph.row]
    [row] = lower(completed, column(graph.line), column(graph.exogenous), column(now))
    value |= zip(now, casadi.vertsplit(row), strict=True)
    coming = dynamics(system).step(line=column(graph.line, 1), exogenous=column(graph.exogenous, 1), offset=0)["row"]
    value |= {Tap(name, -1): coming[i] for i, name in enumerate(graph.row)}

    y, kept = column(Tap(name, 0) for name in model.outputs), []
    while kept != (needed := _needed(taps, column(taps), casadi.vertcat(y, column(kept), column(kept, 1)))):
        kept = needed
    function = casadi.Function(
        "model",
        [column(kept), casadi.vertcat(casadi.SX(0, 1), *u)],
        [column(kept, 1), y],
        ["x", "u"],
        ["next", "y"],
        {"cse": True},
    )
    states = tuple(names[tap] for tap in kept)
    return Exported(function, states, graph.inputs, model.outputs, model, tuple(tap.signal for tap in kept))


def _needed(taps: list[Tap], symbols: casadi.SX, expression: casadi.SX) -> list[Tap]:
    used = {symbol.element_hash() for symbol in casadi.symvar(expression)}
    return [tap for tap, symbol in zip(taps, casadi.vertsplit(symbols), strict=True) if symbol.element_hash() in used]


def to_control(model: Model, *, at: Mapping[str, float] | None = None) -> Any:
    """A discrete `control.StateSpace`, in deviations from the point `at`, which is as for `Exported.at`.

    Its time unit is that of the model's rates. python-control allows no dot in a name, so each becomes "_".
    """
    try:
        import control  # pyright: ignore[reportMissingImports]
    except ImportError:
        raise CalandriaError("This needs python-control. Install it with: pip install control") from None
    exported = to_casadi(model)
    x, u = exported.at(at)
    slopes = exported.function.jacobian()(x=x.to_numpy(), u=u.to_numpy())
    matrices = [slopes[f"jac_{result}_{by}"].full() for result in ("next", "y") for by in "xu"]
    # A signal that is not defined at the point has no slope either, though the derivatives leave it out.
    values = [part.full() for part in exported.function(x.to_numpy(), u.to_numpy())]
    is_finite = np.isfinite(np.block([[values[0], *matrices[:2]], [values[1], *matrices[2:]]]))
    rows = zip([*exported.states, *exported.outputs], is_finite, strict=True)
    if lost := [name for name, row in rows if not row.all()]:
        raise CalandriaError(
            f"The model cannot be linearised at this point: the value or a slope of {listed(dict.fromkeys(lost))} is "
            "not finite. Give at= a point where the equations are defined, with no division by zero and no root or "
            "logarithm of a negative value."
        )
    names = {
        key: [name.replace(".", "_") for name in getattr(exported, key)] for key in ("states", "inputs", "outputs")
    }
    return control.ss(*matrices, model.plant.clock.step, **names, remove_useless_states=False)
