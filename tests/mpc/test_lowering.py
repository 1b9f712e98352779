from itertools import product

import casadi
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from calandria.mpc.lowered.dynamics import dynamics
from calandria.mpc.lowered.lowering import lower
from calandria.plants import Plant
from calandria.plants.reference import evaporator
from calandria.subnets import ARX, Dense, Local, Physics, StateSpace, StructureError
from calandria.subnets.compiling import float64
from calandria.subnets.graph.start import line_at

GRAPHS = {
    "local": {"a": Local(["u", "b"], lags=[1, 2, 4]), "b": Local(["a - u"], linear=False)},
    "dense": {("a", "b"): Dense(["u"], lags=[0, 20], hidden=3)},
    "state space": {("a", "b"): StateSpace(["u"], lags=[0, 2], states=2, hidden=2, members=2)},
    "arx": {"a": ARX(["u"]), "b": ARX({"a": [0, 1], "u": 3})},
    "physics as text": {
        "a": Physics("k * tanh(u) - a * exp(-b^2) - a", params={"k": 0.5}),
        "b": Physics("max(c, 0)^1.5 - where(b > 0, b, 2 * b)"),
        "c": Physics("sqrt(1 + a^2) / (2 + abs(b))", algebraic=True),
    },
    "physics as a function": {
        ("a", "b"): Physics(
            lambda a, b, u, k: -k * jnp.array([[1, 0.2], [0, 1]]) @ jnp.array([a, b]) + u, params={"k": 1}
        )
    },
    "hybrid": {"c": Dense(["a", "u"], lags=0), "a": Physics("c - a"), "b": Local(["a", "c"])},
}


def assert_steps_agree(system, line, exogenous):
    """Values and derivatives, from the model's own JAX step and from CasADi."""

    direction = np.random.default_rng(0).normal(size=len(line)) * np.abs(line)

    @float64
    def reference(line):
        def step(line):
            return system.program.step(system.program.gather(system.theta), line, exogenous, lambda part, _: part)

        return jax.tree.map(
            np.asarray, jax.jit(lambda line: (*step(line), jax.jvp(step, [line], [direction])[1][0]))(line)
        )

    lowered = dynamics(system)
    function = lowered.function(slope=casadi.jacobian(lowered.row, lowered.symbols["line"]) @ direction)
    result = function(line=line, exogenous=exogenous, offset=0)
    for name, expected in zip(("row", "next", "slope"), reference(line), strict=True):
        np.testing.assert_allclose(result[name].full().reshape(expected.shape), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", GRAPHS)
def test_casadi_matches_jax_for_every_block_kind(name):
    rng = np.random.default_rng(0)
    system = Plant(GRAPHS[name]).fit(pd.DataFrame(rng.normal(size=(60, 3)), columns=list("uab")), iterations=0).system
    system = system.with_theta(system.theta + 0.2 * np.r_[0, rng.normal(size=len(system.theta) - 1)])
    assert_steps_agree(system, rng.normal(size=len(system.graph.line)), rng.normal(size=len(system.graph.exogenous)))


def test_casadi_matches_jax_on_the_simulator():
    water = evaporator(dt=1)
    system = water.model.system
    inputs = np.array([water.nominal[name] + 0.5 for name, _ in system.graph.exogenous])
    assert_steps_agree(system, line_at(system, water.nominal)[0], inputs)


FUNCTIONS = {
    "matrices": lambda x: jnp.einsum("ij,kj->ki", x.reshape(2, 3), jnp.outer(x[:4], x[3:])).T,
    "reductions": lambda x: jnp.array([x.max(), x.min(), x.prod(), x.mean(), jnp.linalg.norm(x), (x > 0).sum()]),
    "updates": lambda x: x.at[1].set(x[0] ** 2).at[np.array([2, 2, 4])].add(x[:3]).at[4:].set(1.0),
    "shuffles": lambda x: jnp.concatenate([jnp.pad(x[::-1], 1), jnp.tile(x[:2], 2), jnp.roll(x, 1), jnp.cumsum(x)]),
    "activations": lambda x: jax.nn.sigmoid(x) + jax.nn.softplus(x) + jax.nn.relu(x) + jax.nn.softmax(x) + x**-2,
    "logic": lambda x: jnp.where((x > 0) & ~(x > 1) | (x < -1), x, jnp.sign(x)),
    "loops": lambda x: jax.lax.fori_loop(0, 3, lambda i, y: jnp.sin(y) + x[i], x),
    "scans": lambda x: jax.lax.scan(lambda total, v: (total * v + 1, total), 1.0, x, reverse=True)[1],
    "branches": lambda x: jax.lax.cond(x[0] > 0, jnp.cos, jnp.exp, x),
    "tables": lambda x: jnp.interp(x, np.array([-1.0, 0, 0.5, 2]), np.array([3.0, 1, 2, 5])),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_operations(name):
    symbol = casadi.SX.sym("x", 6)
    function = casadi.Function("f", [symbol], lower(FUNCTIONS[name], symbol))
    for x in np.random.default_rng(0).normal(size=(3, 6)):
        expected = float64(lambda x: np.ravel(jax.jit(FUNCTIONS[name])(x)))(x)
        np.testing.assert_allclose(function(x).full().ravel(), expected, rtol=1e-12, atol=1e-12)


TABLE = np.arange(12.0).reshape(4, 3)
EDGE_CASES = {
    "NaN through limits": lambda x: jnp.array([jnp.maximum(jnp.sqrt(x[0]), x[1]), jnp.clip(jnp.log(x[0]), 0, 1)]),
    "NaN that would cancel": lambda x: jnp.array([x[0] / x[0], jnp.sqrt(x[0]) ** 2, jnp.nan_to_num(x[0] / x[1])]),
    "filled gathers": lambda x: jnp.append(
        jnp.take(TABLE[0], x.astype(int)), x.at[np.array([1, 5])].get(mode="fill", fill_value=7.0)
    ),
    "matrix lookups": lambda x: jnp.append(
        jnp.asarray(TABLE)[x.astype(int)], jnp.asarray(TABLE)[x.astype(int), x[::-1].astype(int)]
    ),
    "tails of the sigmoid": lambda x: jnp.log(jax.nn.sigmoid(x)) + jax.nn.softplus(20 * x),
    "integers": lambda x: jnp.array([x.astype(int)[0] // x.astype(int)[1], ~x.astype(int)[0], jnp.round(x[0])]),
    "primitives of newer JAX": lambda x: jnp.array(
        [jnp.polyval(TABLE[1], x[0]), jnp.log2(x[0]), jnp.sinc(x[0]), jax.grad(jnp.tanh)(x[0])]
    ),
}


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases(name):
    symbol, points = casadi.SX.sym("x", 2), np.array(list(product([-40, -1, 0, 1, 2.5, 7], repeat=2)))
    function = casadi.Function("f", [symbol], lower(EDGE_CASES[name], symbol)).map(len(points))
    expected = float64(lambda points: np.asarray(jax.jit(jax.vmap(EDGE_CASES[name]))(points)))(points)
    np.testing.assert_allclose(function(points.T).full().T, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "name"),
    [(jnp.sort, "sort"), (lambda x: x.astype(int) & 3, "and"), (lambda x: x.at[0].apply(jnp.exp), "scatter")],
)
def test_an_unsupported_operation_is_named(function, name):
    with pytest.raises(StructureError, match=f"'{name}'"):
        lower(function, casadi.SX.sym("x", 3))
