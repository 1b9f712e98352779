"""Static regression, and importance."""

import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant, cross_validate, explain
from calandria.subnets import ARX, Dense
from hypothesis import given
from hypothesis import strategies as st


def batches(rows, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    return table.assign(y=2 * table["a"] - table["b"] + 1.5 * np.cos(1.5 * table["c"]) + noise * rng.normal(size=rows))


PLANT = Plant({"y": Dense(list("abcdef"), lags=0, hidden=4)})


def test_a_sorted_table_gives_a_cross_validated_model_and_a_ranking():
    result = explain(PLANT, batches(120, 0).sort_values("y"), folds=3, restarts=1)
    table = result.by_signal.loc["y"]
    assert list(table.index[:3]) == ["a", "b", "c"]
    assert table["weight"]["a"] > 0 > table["weight"]["b"]
    assert (table["weight ±"] > 0).all()
    assert result.cross_validation.rmse.loc["y", "model"] < 0.6  # a straight line leaves 1


def test_a_net_does_not_chase_the_noise_of_a_small_table():
    model, fresh = PLANT.fit(batches(25, 1, noise=3), restarts=1), batches(128, 2, noise=0)
    assert ((model.simulate(fresh) - fresh)["y"] ** 2).mean() < fresh["y"].var()


def test_an_empty_cell_counts_as_the_training_mean_and_not_as_the_batch_above():
    table = batches(60, 0).set_axis([f"B{i}" for i in range(60)])
    model = Plant({"y": ARX(list("ab"), lags=0)}).fit(table.assign(b=table["b"].mask(table["a"] > 1.5)))
    assert "empty cell" in model.notes[0]
    mean = table["b"][table["a"] <= 1.5].mean()
    new = model.simulate(pd.DataFrame({"a": 1.0, "b": [9, np.nan, mean]}))["y"]
    assert new[1] == pytest.approx(new[2])


def test_importance_by_lag_has_the_sizes_that_a_linear_system_implies():
    u, d = np.random.default_rng(0).normal(size=(2, 1000))
    log = pd.DataFrame({"u": u, "d": d, "y": 2 * np.roll(u, 3) - np.roll(d, 1)})
    model = Plant({"y": ARX(["u", "d"], lags=3, feedback=0)}).fit(log)
    table = explain(model, log).by_lag.loc["y"]
    expected = np.array([0, 0, 2, -1, 0, 0]) / 5**0.5
    np.testing.assert_allclose(table["weight"], expected, atol=0.02)
    np.testing.assert_allclose(table["shuffled"], 2**0.5 * np.abs(expected), atol=0.06)


@given(st.integers(2, 6), st.integers(0, 99), st.booleans())
def test_every_row_is_left_out_once_and_never_trains_its_own_fold(folds, seed, is_static):
    table = batches(90, seed)
    result = cross_validate(Plant({"y": ARX(["a"], lags=int(not is_static))}), table, folds=folds, seed=seed)
    left = [pd.concat(fold.test).index for fold in result.folds.values()]
    assert sorted(np.concatenate(left)) == list(range(90))
    assert all(
        pd.concat(fold.train).index.intersection(rows).empty
        for fold, rows in zip(result.folds.values(), left, strict=True)
    )


@pytest.mark.parametrize("trainer", ["conjugate", "adam"])
def test_first_order_trainers_find_a_known_neuron(trainer):
    table, block = batches(100, 0), Dense(["a", "b"], lags=0, hidden=1, linear=False)
    table["y"] = np.tanh(table["a"] - 0.5 * table["b"])
    model = Plant({"y": block}).fit(table, trainer=trainer, restarts=1)
    assert (model.simulate(table) - table)["y"].abs().max() < 0.1
