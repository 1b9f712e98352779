"""The simulated fermentations, against values computed from their equations with SciPy."""

import numpy as np
import pytest
from calandria.plants.reference.bioprocess import cephalosporin, phenol, zymomonas
from calandria.plants.reference.bioprocess.runs import timeline


@pytest.mark.parametrize(
    ("adaptation", "feed", "start", "end"),
    [
        (0.1, 0.01, 58.36, (19.14, 0.111, 1.037)),
        (0.005, 0.01, 73.81, (18.57, 0.118, 0.837)),
        (0.1, 0.03, 58.36, (27.42, 0.246, 1.137)),
    ],
)
def test_cephalosporin(adaptation, feed, start, end):
    log, truth = cephalosporin.run(adaptation, feed)
    assert truth.index[truth["feed"] > 0][0].total_seconds() / 3600 == pytest.approx(start + 0.25, abs=0.25)
    assert truth[["Cx", "Cs", "Cp"]].iloc[-1].tolist() == pytest.approx(end, rel=0.01)
    assert log["Cx"].count() == 26


def test_cephalosporin_off_gas():
    truth = cephalosporin.run(0.1, 0.01).truth
    assert [truth["CO2"].max(), truth["CO2"].iloc[-1]] == pytest.approx([0.68, 0.265], abs=0.01)
    assert [truth["O2"].min(), truth["O2"].iloc[-1]] == pytest.approx([20.35, 20.73], abs=0.01)


def test_zymomonas_batch_exhausts_its_glucose_and_keeps_its_carbon():
    truth = zymomonas.batch(30).truth
    assert truth.index[truth["glucose"] < 1][0].total_seconds() / 3600 == 8.5
    assert truth["glucose"].min() >= 0
    np.testing.assert_allclose(truth["glucose"] + truth["ethanol"] / 0.48, 100, atol=1e-6)


def test_zymomonas_with_recycle_comes_to_rest():
    model = zymomonas.simulator()
    end = model.simulate(timeline(model, 100, T=30, D=1), initial={"biomass": 1, "glucose": 140}).iloc[-1]
    assert end[["biomass", "glucose", "ethanol"]].tolist() == pytest.approx([15.263, 7.9129, 63.402], rel=1e-3)


@pytest.mark.parametrize(("load", "chromium", "hours"), [(100, 0, 4.732), (500, 5, 12.627), (100, 20, 16.342)])
def test_phenol_is_removed_in_time(load, chromium, hours):
    left = phenol.batch(load, chromium).truth["phenol"].to_numpy() / load
    assert left[int(hours)] > 0.01 > left[int(hours) + 1]
