"""Structures that are known, found again."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.plants import compare, discover
from calandria.plants.discovery.screening import propose
from calandria.plants.regression import standardised
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter


def lag(series, dead_time, pole=0.8):
    return lfilter([0] * dead_time + [1 - pole], [1, -pole], series)


@pytest.fixture(scope="module")
def two_delays(levels):
    def make(seed, first=3, second=17, noise=0.02):
        rng = np.random.default_rng(seed)
        a, b, idle = (levels(rng, 1500, hold=hold) for hold in (7, 11, 9))
        y = lag(a, first) - 0.8 * lag(b, second) + noise * rng.normal(size=1500)
        return pd.DataFrame({"a": a, "b": b, "idle": idle, "y": y})

    return make


def proposed(log):
    inputs = dict.fromkeys(log.columns.drop("y"), 0)
    return propose(standardised([{name: log[name].to_numpy() for name in log}]), "y", inputs).reads


@given(first=st.integers(0, 30), second=st.integers(0, 120), seed=st.integers(0, 999))
def test_screening_finds_any_dead_times_and_drops_an_idle_input(two_delays, first, second, seed):
    reads = proposed(two_delays(seed, first, second))
    assert {name: lags[0] for name, lags in reads.items()} == pytest.approx({"a": first, "b": second}, abs=1)


@pytest.mark.parametrize("effect", [lambda a, b: b**2, lambda a, b: a * b])
def test_an_input_with_no_linear_effect_is_kept(two_delays, effect):
    log = two_delays(0)
    log["y"] = lag(log["a"] + effect(log["a"], log["b"]), 3) + 0.02 * np.random.default_rng(1).normal(size=len(log))
    assert list(proposed(log)) == ["a", "b"]


def test_dead_times_are_found_an_idle_input_is_dropped_and_no_net_wins_a_tie(two_delays):
    log = two_delays(0).set_axis(pd.date_range("2026-01-01", periods=1500, freq="30s"))
    log.iloc[[200, 900], 3] = 40
    model = discover(log, inputs=["a", "b", "idle"], outputs=["y"])
    assert model.plant.structure.loc["y", "dead time"].drop("y").to_dict() == pytest.approx({"a": 3, "b": 17}, abs=1)
    assert (model.inputs, model.plant.dt) == (("a", "b"), 30)
    assert model.notes[0] == "'idle' is left out: no output shows an effect of it."
    assert model.outliers["row"].tolist() == [200, 900]
    assert model.history["stage"].str.contains("neurons").any()
    assert "neurons" not in model.plant.blocks["y"].summary
    assert compare({"found": model}, two_delays(1, noise=0)).rmse.loc["y", "found"] < 0.005
    # The structure is the whole result: fitted again, it is as good, spikes and all.
    assert compare({"again": model.plant.fit(log)}, two_delays(1, noise=0)).rmse.loc["y", "again"] < 0.005


@pytest.mark.parametrize("dead_time", [0, 1, 30])
def test_a_dead_time_is_found_modelled_and_controlled(levels, dead_time):
    u = levels(np.random.default_rng(0), 600)
    model = discover(pd.DataFrame({"u": u, "y": 2 * lag(u, dead_time)}), inputs=["u"], outputs=["y"], kinds=["arx"])
    assert model.coefficients("y").round(6).to_dict() == {("u", dead_time): 0.4, ("y", 1): 0.8, ("intercept", 0): 0}
    controller = Controller(model, horizon=60, mv={"u": MV()}, cv={"y": CV(setpoint=1)})
    assert closed_loop(controller, model, steps=120).signals["y"].iloc[-1] == pytest.approx(1, abs=1e-3)


def test_a_chain_is_wired_and_unrelated_outputs_stay_apart(two_delays):
    log = two_delays(0, noise=0)
    log = log.assign(y=lag(log["a"], 1), next=lag(lag(log["a"], 1), 6, 0.5), other=lag(log["b"], 2))
    log["y"] += lag(np.random.default_rng(1).normal(size=len(log)), 0) * 0.3
    log["next"] = lag(log["y"], 6, 0.5)
    model = discover(log, inputs=["a", "b"], outputs=["y", "next", "other"], kinds=["ARX"])
    edges = {pair: lags for pair, lags in model.plant.structure["dead time"].items() if pair[0] != pair[1]}
    assert edges == {("y", "a"): 1, ("next", "y"): 6, ("other", "b"): 2}


def test_an_engineer_can_overrule_an_edge(two_delays):
    reads = {"y": {"idle": [5], "b": None}}
    model = discover(two_delays(0), inputs=["a", "b", "idle"], outputs=["y"], reads=reads, kinds=["ARX"])
    assert model.inputs == ("a", "idle")
    assert model.plant.structure.loc[("y", "idle"), "lags"] == [5]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"outputs": ["Y"]}, "Did you mean 'y'"),
        ({"inputs": ["A"]}, "Did you mean 'a'"),
        ({"inputs": ["a", "y"]}, "both an input and an output"),
        ({"inputs": []}, "at least one"),
        ({"outputs": ["flat"]}, "'flat': it is constant"),
        ({"kinds": ["ARMAX"]}, "a kind that discover tries"),
        ({"reads": {"y": {"c": 1}}}, "'c' is not an input"),
        ({"hidden": 3}, "'hidden' is not an option"),
        ({"rows": 10}, "needs at least 20"),
    ],
)
def test_mistakes_are_named(two_delays, change, words):
    keywords = {"inputs": ["a"], "outputs": ["y"], "rows": 100} | change
    with pytest.raises(ValueError, match=words):
        discover(two_delays(0).assign(flat=1.0)[: keywords.pop("rows")], **keywords)


def test_a_saturation_with_no_memory_gets_a_net():
    rng = np.random.default_rng(0)
    u = rng.uniform(-2, 2, 800)
    log = pd.DataFrame({"u": u, "y": np.tanh(2 * u) + 0.02 * rng.normal(size=800)})
    model = discover(log[:600], inputs=["u"], outputs=["y"], kinds=["ARX", "Dense"])
    assert (model.simulate(log[600:])["y"] - np.tanh(2 * u[600:])).std() < 0.03


def test_a_log_whose_only_input_never_moves_says_so():
    log = pd.DataFrame({"u": 1.0, "y": np.random.default_rng(0).normal(size=200)})
    assert "'u' never moves" in discover(log, inputs=["u"], outputs=["y"]).notes[0]
