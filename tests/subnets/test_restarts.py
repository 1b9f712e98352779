import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant
from calandria.subnets import Physics

FIRST, SECOND = 0.02, 0.005


def series_reaction(start):
    """A → B → C, assayed too seldom to show rates that are far too quick."""
    time = np.arange(401.0)
    a, b = np.exp(-FIRST * time), FIRST / (SECOND - FIRST) * (np.exp(-FIRST * time) - np.exp(-SECOND * time))
    log = pd.DataFrame({"A": a, "B": b})[::40].reindex(range(401))
    blocks = {"A": Physics("-k1 * A", params={"k1": start}), "B": Physics("k1 * A - k2 * B", params={"k2": start})}
    return Plant(blocks), log


def test_constants_in_the_wrong_unit_are_found_by_a_restart():
    plant, log = series_reaction(start=1.5)
    assert plant.fit(log, restarts=1).parameters["k1"] > 10 * FIRST
    model = plant.fit(log)
    assert dict(model.parameters) == pytest.approx({"k1": FIRST, "k2": SECOND}, rel=1e-3)
    assert (model.history["kept"].tolist(), model.notes) == ([False, True], ())


def test_a_good_fit_is_not_repeated_and_one_that_is_cut_short_says_so():
    plant, log = series_reaction(start=0.01)
    assert len(plant.fit(log, restarts=10).history) == 1
    assert "stopped at its limit of 1 iteration" in plant.fit(log, iterations=1).notes[0]
