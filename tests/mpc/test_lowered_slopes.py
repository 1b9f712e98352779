"""Values and derivatives at singular points: JAX against CasADi, and both against finite differences."""

from itertools import product

import casadi
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from calandria.mpc.lowered.lowering import lower
from calandria.subnets import Physics
from calandria.subnets.compiling import float64, within
from hypothesis import given
from hypothesis import strategies as st

POINTS = np.array(list(product([-1.7, 0, 0.6, 1, 2.3], repeat=2)))
STEP = 1e-6


def kernel_of(equation):
    """As a function of the vector [a, b]."""
    block = Physics(equation, algebraic=True)
    order = np.array(["ab".index(tap.signal) for tap in block.taps(("y",))])
    return lambda x: block.kernel({}, x[order])[0]


@float64
def in_jax(function, points):
    """The value, and the gradient in forward and in reverse mode."""
    at_once = jax.vmap(lambda x: (function(x), jax.jacfwd(function)(x), jax.jacrev(function)(x)))
    # XLA's algebraic simplifier would give log(x^1.5) a value below zero.
    at_once = jax.jit(at_once, compiler_options={"xla_disable_hlo_passes": "algsimp"})
    return [np.asarray(part) for part in at_once(points)]


def in_casadi(function, points):
    x = casadi.SX.sym("x", 2)
    [y] = lower(function, x)
    results = [y, casadi.jtimes(y, x, casadi.SX.eye(2)).T, casadi.gradient(y, x)]
    numbers = casadi.Function("f", [x], results, {"cse": True}).map(len(points))(points.T)
    return [part.full().T.squeeze() for part in numbers]


def check(equation):
    """Compare values and slopes. Returns the share of the points at which the equation is smooth."""
    function = kernel_of(equation)
    shifts = STEP * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], *product([1, -1], repeat=2)])
    points = (POINTS + shifts[:, None]).reshape(-1, 2)
    (values, *by_jax), (lowered, *by_casadi) = in_jax(function, points), in_casadi(function, points)
    np.testing.assert_allclose(lowered, values, rtol=1e-7, atol=1e-9, err_msg=str(equation))

    values = values.reshape(len(shifts), -1).T
    value = values[:, :1]
    with np.errstate(all="ignore"):
        right, left = (values[:, 1:3] - value) / STEP, (value - values[:, 3:5]) / STEP
        central = (right + left) / 2
        is_smooth = (np.abs(right - left) < 1e-4).all(1) & (np.abs(values) < 1e4).all(1)
    # Kinks lie at 0 and 1. Where one cancels another, as in 2 * max(a, 0) - abs(a), the slope depends on conventions.
    nearby = by_jax[0].reshape(len(shifts), -1, 2)
    is_smooth &= np.isclose(nearby, nearby[0], atol=1e-2).all((0, 2)) | ~np.isin(POINTS, [0, 1]).any(1)
    for slopes in (part[: len(POINTS)] for part in (*by_jax, *by_casadi)):
        assert np.isfinite(slopes[np.isfinite(value[:, 0])]).all(), equation
        np.testing.assert_allclose(slopes[is_smooth], central[is_smooth], rtol=1e-4, atol=1e-4, err_msg=str(equation))
    return is_smooth.mean()


FORMS = [
    *["({} + {})", "({} - {})", "({} * {})", "({} / {})", "max({}, {})", "min({}, {})", "where({} > 0, {}, {})"],
    *["sqrt({})", "sqrt(max({}, 0))", "abs({})", "log({})", "exp(-{})", "tanh({})", "clip({}, 0, 1)"],
    *["({})^2", "({})^1.5", "max({}, 0)^0.3", "abs({})^{}"],
]


def combined(parts):
    return st.builds(str.format, st.sampled_from(FORMS), parts, parts, parts)


@given(combined(st.recursive(st.sampled_from(["a", "b", "(a - 1)", "(2 * b)"]), combined, max_leaves=6)))
def test_random_equations(equation):
    check(equation)


EQUATIONS = {
    "root": "b + sqrt(max(a, 0)) + max(a - 2, 0)^0.4",
    "root of a clipped value": "b * sqrt(clip(a, 0, 2))",
    "unused root": "where(a > 0, sqrt(a), b)",
    "unused logarithm, used twice": "where(a > 0, b * log(a), b) + where(a > 1, log(a)^2, 0)",
    "unused division": "where(a == 0, b, b * sin(a) / a)",
    "clipped logarithm": "b + max(log(max(a, 0)), -5)",
    "limited logarithm": lambda a, b: within(b + jnp.log(jnp.maximum(a, 0)), -5, 5),
    "variable exponent": "b + max(a, 0)^(2 + b^2)",
    "norm at zero": lambda a, b: b + jnp.linalg.norm(jnp.maximum(jnp.array([a, a - 1]), 0)),
    "cube root": lambda a, b: b * jnp.cbrt(jnp.maximum(a, 0)),
    "branch": lambda a, b: jax.lax.cond(a > 0, jnp.sqrt, lambda _: b, a),
    "loop": lambda a, b: jax.lax.fori_loop(0, 2, lambda _, y: b + jnp.sqrt(jnp.maximum(y, 0)), a),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_slopes_past_singular_points(name):
    assert check(EQUATIONS[name]) >= 0.4


def test_an_infinite_slope_counts_as_zero_and_leaves_the_others_alone():
    function, points = kernel_of("3 * b - sqrt(a)"), np.array([[0.0, 1], [4, 1]])
    for slopes in (*in_jax(function, points)[1:], *in_casadi(function, points)[1:]):
        np.testing.assert_allclose(slopes, [[0, 3], [-0.25, 3]])
