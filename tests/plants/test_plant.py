import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant
from calandria.subnets import ARX, CalandriaError, DataError, Physics, StructureError

PLANT = Plant({"y": ARX(["u", "d"])}, dt=10)


def test_inputs_are_the_signals_that_no_block_predicts():
    plant = Plant({"a": ARX(["u", "b - v"]), "b": Physics("k * w - b", params={"k": 1}), "c": Physics("k * a")})
    assert set(plant.inputs) == {"u", "v", "w"}
    assert plant.outputs == ("a", "b", "c")


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ({"a": ARX(["b"], lags=0), "b": ARX(["a"], lags=[0, 1])}, "(a -> b -> a|b -> a -> b)"),
        ({"a": ARX(["u"]), ("a", "b"): ARX(["u"])}, "Two blocks predict 'a'"),
        ({"a": Physics("k", params={"k": 1}), "b": Physics("k", params={"k": 2})}, "both 1 and 2"),
        ({"k": ARX(["u"]), "b": Physics("k", params={"k": 2})}, "both a signal and a parameter"),
        ({"a": ARX}, "needs a block"),
        ({"a": ARX([], feedback=0)}, "reads nothing"),
        ({("a", "b"): Physics("u")}, "1 value.* 2 output"),
        ({}, "needs its blocks"),
    ],
)
def test_bad_graphs_are_refused(blocks, words):
    with pytest.raises(StructureError, match=words):
        Plant(blocks)


def test_physics_written_with_numpy_is_refused():
    with pytest.raises(StructureError, match=r"jax\.numpy"):
        Plant({"y": Physics(lambda y: np.exp(y))})


@pytest.mark.parametrize("tag", ["FIC-101.PV", "FIC-101", "Flow (kg/h)", "in-out", "<b>"])
def test_a_tag_works_as_it_is(linear_log, tag):
    log = linear_log().rename(columns={"u": tag})
    for reads in ([tag, "d"], [f"2 * `{tag}`", "d"]):
        model = Plant({"y": ARX(reads)}).fit(log)
        assert set(model.inputs) == {tag, "d"}
        np.testing.assert_allclose(model.simulate(log)["y"], log["y"])


def test_an_expression_is_read_at_its_lags(levels):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"p": levels(rng, 100), "q": levels(rng, 100)})
    log["y"] = (log["p"] * log["q"]).shift(3)
    model = Plant({"y": ARX({"p * q": [3]}, feedback=0)}).fit(log)
    np.testing.assert_allclose(model.simulate(log[["p", "q"]])["y"][3:], log["y"][3:], atol=1e-12)


def test_plants_are_immutable():
    with pytest.raises(TypeError):
        PLANT.blocks["z"] = ARX(["u"])
    with pytest.raises(AttributeError):
        PLANT.dt = 1


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2026-03-29 00:30", periods=400, freq="10s", tz="Europe/Berlin"),
        pd.to_timedelta(10 * np.arange(400), unit="s"),
        pd.Index(10.0 * np.arange(400)),
        pd.RangeIndex(1000, 1400),
    ],
)
def test_indices_that_agree_with_dt(linear_log, index):
    log = linear_log().set_axis(index)
    pd.testing.assert_frame_equal(PLANT.fit(log).simulate(log), log)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda log: log.set_axis(pd.date_range("2026", periods=400, freq="5s")), "5 s apart, but dt is 10 s"),
        (lambda log: log.drop(index=[50, 51]), "49 is followed by 52"),
        (lambda log: pd.concat([log, log]), "not evenly spaced"),
        (lambda log: log[::-1], "not evenly spaced"),
        (lambda log: log.rename(columns={"u": "U"}), "Did you mean 'U'"),
        (lambda log: log.rename(columns={"y": "Y"}), "Did you mean 'Y'"),
        (lambda log: log.assign(y=np.nan), "empty"),
        (lambda log: log.assign(u=log["u"].mask(log.index.isin(range(20, 40)))), "'u' has no value"),
        (lambda log: log.assign(y=log["y"].astype(object).mask(log.index == 7, "Bad")), "'Bad' at row 7"),
        (lambda log: log.assign(y=log["y"].mask(log.index == 7, np.inf)), "'inf' at row 7"),
        (lambda log: pd.concat([log, log["u"]], axis=1), "2 columns named 'u'"),
        (lambda log: log[:0], "no rows"),
        (lambda log: log[:3], "needs 7 rows"),
        (lambda log: log.to_numpy(), "DataFrame"),
    ],
)
def test_logs_that_do_not_suit_are_refused_by_name(linear_log, spoil, words):
    with pytest.raises(DataError, match=words):
        PLANT.fit(spoil(linear_log()))


def test_a_short_gap_in_an_input_is_held(linear_log):
    log = linear_log()
    gappy = log.assign(u=log["u"].mask(log.index.isin([17, 18, 19])))
    np.testing.assert_allclose(PLANT.fit(gappy).simulate(gappy)["y"], log["y"])


@pytest.mark.parametrize("dt", [0, -1, "soon", "5 fortnights", None])
def test_bad_sample_times(dt):
    with pytest.raises(CalandriaError):
        Plant({"y": ARX(["u"])}, dt=dt)
