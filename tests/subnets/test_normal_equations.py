"""The structured normal equations against differentiating through the whole rollout."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from calandria.plants import Plant
from calandria.subnets import ARX, Dense, Local, Physics, StateSpace
from calandria.subnets.compiling import float64
from calandria.subnets.graph.rollout import traced
from calandria.subnets.training.objectives.objective import Objective
from calandria.subnets.training.stage import tapes

GRAPHS = {
    "nets": {"a": Local(["u", "b"], lags=[1, 3]), "b": Dense(["a"], hidden=2), "c": ARX({"b": [4]}, refine=True)},
    "same row": {
        "a": Dense(["u", "c"], lags=1, hidden=2),
        "b": Local(["a - u"], lags=[0, 1]),
        "c": Dense(["a", "b", "u"], lags=0, hidden=2),
    },
    "several outputs": {("a", "b"): Dense(["u", "c"], hidden=3), "c": ARX(["a"])},
    "hybrid": {
        "rate": Dense(["a", "u"], lags=0, hidden=2),
        "a": Physics("rate - k * a", params={"k": 0.5}),
        "b": Physics("k * a - m * b + 0.1 * c", params={"m": 0.3}),
        "c": Local(["b", "rate"], lags=1),
    },
}


@pytest.mark.parametrize(("name", "window"), [*((name, 32) for name in GRAPHS), ("nets", None)])
@float64
def test_normal_equations_match_jacfwd(name, window):
    rng = np.random.default_rng(0)
    logs = [pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("uabc")) for rows in (150, 45)]
    for log in logs:
        log[list("abc")] = log[list("abc")].mask(rng.random((len(log), 3)) < 0.15)
    system = Plant(GRAPHS[name]).fit(logs, iterations=0).system
    records = [
        {signal: log.reindex(columns=[signal])[signal].to_numpy() for signal in [*"uabc", "rate"]} for log in logs
    ]
    keys = [key for key, parameter in system.parameters.items() if parameter.trained]
    objective = Objective(system, keys, tapes(system, records), window)
    point = objective.at(0.1 * rng.normal(size=len(objective.free)))
    objective.renew(point)

    def residuals(x):
        theta = jnp.asarray(system.theta).at[objective.free].add(x * objective.sizes)
        parts = [np.sqrt(objective.ridge) * x]
        for batch, _ in objective.weighted():
            rows = traced(system.program, theta, batch.line, batch.exogenous, batch.forced).rows
            parts.append((np.sqrt(batch.weights) * (rows - batch.targets)).ravel())
        return jnp.concatenate(parts)

    jacobian, errors = np.asarray(jax.jit(jax.jacfwd(residuals))(point.x)), np.asarray(residuals(point.x))
    hessian, gradient = objective.normal(point)
    assert objective.cost(point) == pytest.approx(errors @ errors, rel=1e-12)
    np.testing.assert_allclose(hessian, jacobian.T @ jacobian, rtol=0, atol=1e-12 * np.abs(hessian).max())
    np.testing.assert_allclose(gradient, jacobian.T @ errors, rtol=0, atol=1e-12 * np.abs(gradient).max())
    if name == "nets":  # the ways of larger graphs
        objective._curvature._is_direct = False
        np.testing.assert_allclose(objective.normal(point)[0], hessian, rtol=0, atol=1e-12 * np.abs(hessian).max())
        objective._curvature._is_implicit = True
        implicit, same = objective.normal(point)
        np.testing.assert_allclose([implicit @ same, same], [hessian @ gradient, gradient], rtol=1e-8, atol=1e-8)
        step, best = implicit.solver(1)(gradient), np.linalg.solve(hessian + np.eye(len(gradient)), gradient)
        assert step @ gradient > 0.8 * best @ gradient


@float64
def test_a_sketch_has_the_exact_gradient_and_nearly_the_hessian_and_the_guard_knows_its_slopes():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(700, 3)), columns=list("uab"))
    system = Plant({("a", "b"): StateSpace(["u"], lags=[0, 1], states=4, hidden=2)}).fit(log, iterations=0).system
    keys = [key for key, parameter in system.parameters.items() if parameter.trained]
    objective = Objective(system, keys, tapes(system, [{name: log[name].to_numpy() for name in log}]), 128, stable=True)
    point = objective.renew(objective.at(0.1 * rng.normal(size=len(objective.free))))
    sketched = objective.normal(point)
    assert objective._curvature._sketch
    objective._curvature._sketch = None
    exact = objective.normal(point)
    np.testing.assert_allclose(sketched[1], exact[1], rtol=1e-9, atol=1e-9)
    ratios = scipy.linalg.eigvalsh(sketched[0], exact[0])
    assert 0.35 < ratios.min() < 0.99 < 1.01 < ratios.max() < 2

    unstable = point.x + 1.5 * np.isin(objective.free, system.places[("a", "b"), "A"][0].diagonal())
    excess, slopes = objective.growing(unstable)
    nudge = 1e-6 * rng.normal(size=len(unstable))
    assert len(excess)
    np.testing.assert_allclose(objective.growing(unstable + nudge)[0] - excess, slopes @ nudge, rtol=1e-3)
