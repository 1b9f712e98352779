"""Prediction intervals, and the findings on fitness for control, on systems whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant, fitness, load
from calandria.subnets import ARX, CalandriaError, Physics
from scipy.signal import lfilter


@pytest.fixture(scope="module")
def disturbed(levels):
    """The n-step error has a variance of (1 - 0.81^n) / 0.19, in units of 0.1²."""

    def make(seed, rows=4000):
        rng = np.random.default_rng(seed)
        u = levels(rng, rows)
        return pd.DataFrame(
            {"u": u, "y": lfilter([0, 0.5], [1, -0.9], u) + lfilter([0.1], [1, -0.9], rng.normal(size=rows))}
        )

    return make


def test_intervals_have_their_theoretical_width_and_cover_new_data(disturbed, tmp_path):
    Plant({"y": ARX(["u"], lags=1, refine=True)}).fit(disturbed(0)).save(tmp_path / "model.cal")
    model, steps, other = load(tmp_path / "model.cal"), np.array([1, 4, 16, 96]), disturbed(1)
    np.testing.assert_allclose(model.margins().loc[steps, "y"], 0.196 * np.sqrt((1 - 0.81**steps) / 0.19), rtol=0.2)
    for coverage in (0.8, 0.95):
        measured = model.coverage(other, up_to=30, coverage=coverage)["y"]
        assert measured.between(coverage - 0.02, coverage + 0.08).all()
        low, high = model.intervals(other, steps=10, coverage=coverage)
        assert other["y"].between(low["y"], high["y"]).mean() == pytest.approx(measured[10], abs=0.003)
    low, high = model.intervals(other)
    assert 0.93 < other["y"].between(low["y"], high["y"]).mean() < 0.995
    with pytest.raises(CalandriaError, match="coverage must be one of"):
        model.margins(coverage=95)


@pytest.fixture(scope="module")
def inputs(levels):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "u": levels(rng, 2000, hold=40),
            "w": levels(rng, 2000, hold=30),
            "y": np.linspace(-1, 1, 2000),
            "z": np.linspace(-1, 1, 2000),
        }
    )


def judged(log, y, z, **options):
    return fitness(Plant({"y": Physics(y), "z": Physics(z)}).as_designed(log), log, **options)


def test_a_sound_plant_has_no_findings_and_a_horizon_of_three_time_constants(inputs):
    result = judged(inputs, "(2 * u - y) / 10", "(w + 0.5 * u - z) / 5")
    np.testing.assert_allclose(result.gains["mean"], [2, 0, 0.5, 1], atol=1e-3)
    assert (result.findings, result.horizon) == ([], 30)


def test_a_reversal_and_a_ramp_and_data_out_of_range_are_found(inputs):
    result = judged(inputs, "(u^2 - y) / 10", "0.01 * w", others={"new data": inputs.assign(w=inputs["w"] + 1)})
    assert result.reversals == [("y", "u")]
    np.testing.assert_allclose(result.gains.loc["y", "u"][1:], 2 * result.points["u"][1:], atol=1e-3)
    text = " ".join(result.findings)
    assert "for each sample: 'z'" in text
    assert "In new data, 'w' leaves the training range by up to 5" in text


def test_ill_conditioning_and_poor_excitation_are_found(inputs):
    result = judged(inputs.assign(w=1.0 * (inputs.index > 1000)), "(u + w - y) / 10", "(u + 1.02 * w - z) / 10")
    assert result.condition["mean"] == pytest.approx(np.linalg.cond([[1, 1], [1, 1.02]]), rel=0.1)
    assert "ill-conditioned" in result.findings[0]
    assert "The gains from 'w' are rough, for lack of excitation." in result.findings
