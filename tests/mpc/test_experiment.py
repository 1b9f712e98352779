"""A planned test is run on the true plant."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, plan
from calandria.plants import Plant
from calandria.subnets import ARX, CalandriaError
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

PLANT = Plant({"y": ARX({"u": [1], "d": [2]}, feedback=1)})


def answered(moves):
    """The plant of `linear_log`, from rest at zero."""
    return moves.assign(y=15 + lfilter([0, 0.5], [1, -0.8], moves["u"]) + lfilter([0, 0, -0.3], [1, -0.8], moves["d"]))


@pytest.fixture(scope="module")
def model(linear_log):
    return PLANT.fit(linear_log())


@settings(max_examples=8)
@given(seed=st.integers(0, 99), room=st.floats(0.5, 5), most=st.sampled_from([None, 0.1]))
def test_a_plan_keeps_every_limit_and_uses_its_room(model, seed, room, most):
    mv = {"u": MV(low=-0.5, high=1, max_move=most), "d": MV(low=-1, high=1)}
    moves = plan(model, mv=mv, cv={"y": CV(low=15 - room, high=15 + room)}, seed=seed).moves
    assert moves["u"].between(-0.5, 1).all()
    assert moves["d"].between(-1, 1).all()
    assert moves["u"].diff().abs().max() <= (most or 2) + 1e-12
    assert min(0.4 * room, 1.5) < (answered(moves)["y"] - 15).abs().max() < room
    assert abs(moves.corr().iloc[0, 1]) < 0.2


def test_a_plan_supplies_the_gains_that_a_log_lacked(linear_log):
    log = answered(linear_log().assign(d=lambda log: log["u"]))
    model = PLANT.fit(log)
    test = plan(model, mv=dict.fromkeys("ud", MV(low=-1, high=1)))
    assert "is not known, so its steps are small" in test.notes[1]
    assert test.predicted.empty
    gains = PLANT.fit([log, answered(test.moves)]).gains
    assert set(gains["status"]) == {"identified"}
    np.testing.assert_allclose(gains["gain"], [2.5, -1.5])


def test_a_level_is_brought_back(levels):
    u = levels(np.random.default_rng(0), 400)
    u -= u.mean()
    model = Plant({"y": ARX(["u"], lags=1)}).fit(pd.DataFrame({"u": u, "y": np.cumsum(np.r_[0, u[:-1]])}))
    assert abs(plan(model, mv={"u": MV(low=-1, high=1)}).moves["u"].sum()) < 1e-6


def test_limits_that_leave_no_room_are_named(model):
    with pytest.raises(CalandriaError, match="'y' is beyond its limits already"):
        plan(model, mv={"u": MV(low=-1, high=1)}, cv={"y": CV(high=10)})
