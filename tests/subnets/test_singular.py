"""Fitting equations that have singular points."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant, load
from calandria.subnets import Dense, Physics


def test_a_tank_that_stays_below_its_overflow_gives_its_constant(levels):
    rng = np.random.default_rng(0)
    q, h = levels(rng, 200, 0.05, 0.35), np.ones(200)
    for t in range(1, 200):
        h[t] = 5 * q[t - 1] + (h[t - 1] - 5 * q[t - 1]) * np.exp(-0.2)
    log = pd.DataFrame({"q": q, "h": h + 0.002 * rng.normal(size=200)})
    model = Plant({"h": Physics("q - k * h - 0.5 * sqrt(max(h - 2, 0))", params={"k": 0.15})}).fit(log)
    assert model.parameters["k"] == pytest.approx(0.2, rel=2e-3)
    assert not model.notes


@pytest.mark.parametrize("trainer", ["levenberg", "adam", "conjugate"])
def test_a_weir_gives_its_crest_and_exponent_from_levels_on_both_sides(trainer):
    def weir(h, crest, power):
        return jnp.where(h > crest, (h - crest) ** power, 0)

    h = np.random.default_rng(0).uniform(0, 4, 60)
    log = pd.DataFrame({"h": h, "flow": np.maximum(h - 2, 0) ** 1.5})
    plant = Plant({"flow": Physics(weir, params={"crest": 1.8, "power": 1.3}, algebraic=True)})
    model = plant.fit(log, trainer=trainer, iterations=400)
    assert dict(model.parameters) == pytest.approx({"crest": 2, "power": 1.5}, rel=0.01)


@pytest.mark.parametrize("trainer", ["levenberg", "adam", "conjugate"])
def test_slopes_that_overflow_are_reported(trainer, tmp_path):
    u = np.random.default_rng(0).normal(size=60)
    block = Physics("k * u + sin(1e200 * sin(1e200 * k))", params={"k": 1.0}, algebraic=True)
    Plant({"y": block}).fit(pd.DataFrame({"u": u, "y": 2 * u}), trainer=trainer).save(tmp_path / "model.cal")
    model = load(tmp_path / "model.cal")
    assert any("'y' met slopes that are not finite" in note for note in model.notes)
    assert model.estimates().loc["k", "reason"] == "the slopes of the fit are not finite"


def test_a_net_may_divide_by_a_hidden_state_that_is_never_zero(levels):
    """Before a record's first row that state is a placeholder of zero, and a limit makes the result there finite."""
    feed = levels(np.random.default_rng(0), 200, 0.5, 1.5)
    blocks = {"x": Physics("k * feed / V - 0.1 * x", params={"k": 0.4}, low=0), "V": Physics("0.01 * feed", initial=1)}
    inputs = pd.DataFrame({"feed": feed})
    log = inputs.assign(x=Plant(blocks).as_designed({"feed": 1, "x": 4}).simulate(inputs, initial={"x": 1})["x"])
    hybrid = blocks | {"rate": Dense(["feed / V"], lags=0, hidden=2), "x": Physics("rate - 0.1 * x", low=0)}
    model = Plant(hybrid).fit(log, iterations=8)
    assert model.notes == ()
    assert (model.simulate(log)["x"] - log["x"]).std() < 0.02 * log["x"].std()


def test_a_parameter_that_cannot_leave_zero_is_named(linear_log):
    model = Plant({"y": Physics("sqrt(k) * u + c - 0.2 * y", params={"k": 0.0, "c": 0.0})}).fit(linear_log(100))
    assert model.notes[0].startswith("'k' began at 0")
