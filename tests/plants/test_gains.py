"""Logs that mislead, or that cannot tell."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller
from calandria.plants import Plant, discover, load
from calandria.plants.gains.feedback import find_loops
from calandria.plants.regression import standardised
from calandria.subnets import ARX, CalandriaError, DataError, Physics
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

BLOCKS = {"y": ARX(["u"], lags=2, refine=True)}
VARIABLES = {"mv": {"u": MV()}, "cv": {"y": CV(setpoint=80)}}


def gain(model, source="u"):
    return model.gains.loc[("y", source)]


def loops(log):
    return find_loops(standardised([{name: log[name].to_numpy() for name in log}]), ["u"], ["y"], {})


@given(seed=st.integers(0, 999), steps=st.booleans(), size=st.sampled_from([-3, 2]), meter=st.sampled_from([0, 0.02]))
def test_a_pi_loop_is_detected(pi_log, seed, steps, size, meter):
    assert loops(pi_log(seed, steps=steps, gain=size, meter=meter))["u"].output == "y"


@given(
    seed=st.integers(0, 999),
    signal=st.sampled_from(["steps", "square", "noise", "drift", "sines"]),
    through=st.sampled_from([0, 0.5]),
    noise=st.sampled_from([0, 0.05]),
)
def test_an_open_loop_is_not(seed, signal, through, noise):
    rng, time = np.random.default_rng(seed), np.arange(1500)
    u = {
        "steps": np.repeat(rng.normal(size=1500), rng.integers(3, 60, 1500))[:1500],
        "square": time // 40 % 2,
        "noise": rng.normal(size=1500),
        "drift": lfilter([1], [1, -0.98], rng.normal(size=1500)),
        "sines": np.sin(time[:, None] * rng.uniform(0.01, 0.3, 8) + rng.uniform(0, 6, 8)).sum(1),
    }[signal].astype(float)
    y = lfilter([0, 0.1], [1, -0.9], u + noise * np.cumsum(rng.normal(size=1500)) / 5) + through * u
    assert not loops(pd.DataFrame({"u": u, "y": y + noise * rng.normal(size=1500)}))


@pytest.mark.parametrize(("meter", "tags"), [(0, {}), (0.03, {"u": "sp"})])
@pytest.mark.parametrize("seed", range(3))
def test_setpoint_steps_identify_the_gain_despite_a_drifting_load(pi_log, seed, meter, tags):
    model = Plant(BLOCKS, loops=tags).fit(pi_log(seed, meter=meter))
    assert (gain(model)["status"], gain(model)["gain"]) == ("identified", pytest.approx(2, rel=0.2))


def test_and_the_slope_of_a_level(pi_log):
    found = gain(Plant(BLOCKS).fit(pi_log(integrates=True)))
    assert found.tolist()[:3] == [pytest.approx(2 * (1 - np.exp(-0.1)), rel=0.2), True, "identified"]


@pytest.mark.parametrize(("meter", "tags"), [(0, {}), (0.03, {}), (0, {"u": "sp"})])
def test_without_them_it_is_not_identified_and_no_controller_is_built(pi_log, meter, tags, tmp_path):
    Plant(BLOCKS, loops=tags).fit(pi_log(steps=False, meter=meter)).save(tmp_path / "model.cal")
    model = load(tmp_path / "model.cal")
    assert gain(model)["status"] == "not identified"
    assert np.isnan(gain(model)["gain"])
    with pytest.raises(CalandriaError, match=r"not identified the gain from 'u' to 'y'.*calandria plan"):
        Controller(model, **VARIABLES)


def test_discover_keeps_the_input_of_a_loop_and_does_not_learn_the_controller(pi_log):
    model = discover(pi_log(steps=False), inputs=["u"], outputs=["y"], kinds=["ARX"])
    assert model.plant.structure.loc[("y", "u"), "dead time"] == 1
    assert gain(model)["status"] == "not identified"


@pytest.mark.parametrize("statement", ["-", (-6, -2), -3])
def test_a_stated_gain_gives_a_controller_that_holds_the_real_plant(pi_log, statement):
    model = Plant(BLOCKS, gains={"y": {"u": statement}}).fit(pi_log(steps=False, gain=-3))
    assert gain(model)["status"] == "stated"
    controller, u, y, pole = Controller(model, **VARIABLES), 50, 80, np.exp(-0.1)
    for _ in range(400):
        u = controller.step({"u": u, "y": y}, setpoints={"y": 80.2}).inputs["u"]
        y = 80 + pole * (y - 80) - 3 * (1 - pole) * (u - 50)
    assert y == pytest.approx(80.2, abs=1e-3)


def test_a_statement_that_the_log_refutes_is_an_error_and_one_that_it_bears_out_changes_nothing(linear_log):
    log, blocks = linear_log(noise=0.05), {"y": ARX(["u", "d"])}
    with pytest.raises(DataError, match=r"puts the gain from 'u' to 'y' at 2\.[45]"):
        Plant(blocks, gains={"y": {"u": "-"}}).fit(log)
    agreed = Plant(blocks, gains={"y": {"u": (1, 4)}}).fit(log)
    assert gain(agreed).tolist() == gain(Plant(blocks).fit(log)).tolist()


def poorly_excited(levels, name):
    rng = np.random.default_rng(0)
    d = levels(rng, 400)
    u = {
        "constant": np.full(400, 3.0),
        "sine": np.sin(0.21 * np.arange(400)),
        "ramp": np.arange(400) / 400,
        "copy": 2 * d + 1,
    }[name]
    y = 80 + lfilter([0, 0.2], [1, -0.8], 1.5 * (u - u[0]) - (d - d[0]))
    return pd.DataFrame({"u": u, "d": d, "y": y + 0.01 * rng.normal(size=400)})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("constant", "never moves"),
        ("sine", "is a single sine"),
        ("ramp", "is a single ramp"),
        ("copy", "moves together with 'd'"),
    ],
)
def test_poor_excitation_is_named_and_a_statement_fills_the_gap(levels, name, words):
    log, blocks = poorly_excited(levels, name), {"y": ARX(["u", "d"], refine=True)}
    model = Plant(blocks).fit(log)
    assert f"'u' {words}" in gain(model)["reason"]
    assert gain(model, "d")["status"] == ("not identified" if name == "copy" else "identified")
    with pytest.raises(DataError, match="State a range"):
        Plant(blocks, gains={"y": {"u": "+"}}).fit(log)
    stated = Plant(blocks, gains={"y": {"u": (1, 2)}}).fit(log)
    assert gain(stated)["gain"] == pytest.approx(1.5, rel=0.1)
    ends = [stated.steady_state({"u": log["u"].mean(), "d": d})["y"] for d in (0, 1)]
    assert ends[1] - ends[0] == pytest.approx(-1, rel=0.2)


def test_physics_knows_the_effect_of_an_input_that_never_moves(levels):
    block = Physics("k * (80 + 1.5 * (u - 3) - d - y)", params={"k": 0.1})
    assert gain(Plant({"y": block}).fit(poorly_excited(levels, "constant")))[["gain", "status"]].tolist() == [
        pytest.approx(1.5),
        "identified",
    ]


@pytest.mark.parametrize("meter", [0, 0.005])
def test_proportional_action_alone_is_not_taken_for_the_plant(meter):
    """A fit finds the controller backwards, with a gain of -1 where the plant has 2."""
    rng, u, y, x = np.random.default_rng(0), np.zeros(1500), np.zeros(1500), 0
    for t, drift in enumerate(np.cumsum(0.02 * rng.normal(size=1500))):
        x = 0.9 * x + 0.1 * (2 * u[t - 1] + drift)
        y[t] = x + 0.02 * rng.normal()
        u[t] = -y[t]
    log = pd.DataFrame({"u": u + meter * rng.normal(size=1500), "y": y}).round(3)
    assert "to hold 'y'" in Plant({"y": ARX(["u"])}).fit(log).doubts["y", "u"].reason


def test_a_stuck_output_and_a_few_rows_show_no_gain(linear_log):
    plant = Plant({"y": ARX(["u"], lags=1)})
    assert "stuck" in plant.fit(linear_log().assign(y=3.0)).doubts["y", "u"].reason
    assert "only 15 rows" in plant.fit(linear_log(15)).doubts["y", "u"].reason
