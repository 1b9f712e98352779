import numpy as np
import pytest
from calandria.plants import Plant, compare, validate
from calandria.subnets import ARX


def test_residuals_point_to_a_lag_that_the_model_lacks(linear_log):
    logs = [linear_log(2000, seed) for seed in range(2)]
    for seed, log in enumerate(logs):
        log["d"] = np.random.default_rng(seed + 5).normal(size=len(log))
        log["y"] = log["u"].shift(1) + 0.5 * log["d"].shift(7) + 0.1 * np.random.default_rng(9).normal(size=len(log))
    result = validate(Plant({"y": ARX(["u", "d"], lags=1, feedback=0)}).fit(logs[0]), logs[1], training=logs[0])
    assert result.correlations["y", "d"].idxmax() == 7
    assert result.correlations.loc[7, ("y", "d")] == pytest.approx(0.5 / np.hypot(0.5, 0.1), abs=0.02)
    assert result.correlations["y", "u"].abs().max() < 2 * result.band["y"]
    # The baseline has the model's own reads and lags, so here it is the model.
    assert result.free_run.score["least-squares ARX"] == pytest.approx(result.free_run.score["model"])


def test_several_records_are_pooled_by_their_rows(linear_log):
    model = Plant({"y": ARX(["u"], lags=1)}).fit(linear_log())
    logs = [linear_log(41, seed=1), linear_log(121, seed=2)]
    for score in (
        lambda log: model.horizons(log, up_to=1).loc[1, "y"],
        lambda log: compare({"m": model}, log).rmse.loc["y", "m"],
    ):
        assert score(logs) ** 2 == pytest.approx((score(logs[0]) ** 2 + 3 * score(logs[1]) ** 2) / 4)
