import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from calandria.mpc import CV, MV, Controller
from calandria.plants import Plant
from calandria.subnets import Local, Physics, threads
from calandria.subnets.training.derivatives import normal
from threadpoolctl import threadpool_limits


def test_results_keep_their_order_and_double_precision(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 2)
    results = list(threads.side_by_side(lambda i: time.sleep(0.02 / i) or jnp.asarray(1 + i * 1e-12), [1, 2, 3]))
    assert list(map(float, results)) == [1 + 1e-12, 1 + 2e-12, 1 + 3e-12]


@pytest.mark.skipif(threads.CORES < 2, reason="it needs two threads")
def test_an_interruption_ends_the_work_that_has_begun():
    begun, ended = threading.Event(), threading.Event()

    def work(is_first):
        if is_first:
            begun.wait(10)
            raise KeyboardInterrupt
        begun.set()
        try:
            for _ in range(2000):
                list(threads.side_by_side(time.sleep, [0.005]))
        except CancelledError:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        list(threads.side_by_side(work, [True, False]))
    assert ended.wait(10)


def blas_threads():
    return {pool["num_threads"] for pool in threads._thread_pools().info()}


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_the_users_blas_setting_comes_back_whichever_thread_leaves_last():
    before, second = blas_threads(), threads.one_blas_thread()
    with ThreadPoolExecutor(1) as worker:
        with threads.one_blas_thread():
            worker.submit(second.__enter__).result()
            assert blas_threads() == {1}
        worker.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before


def test_another_thread_of_the_host_can_still_set_blas(nonlinear_log):
    def limited(count):
        with threadpool_limits(count, "blas"):
            return blas_threads()

    before = [in_a_thread(lambda count=count: limited(count)) for count in (1, 2)]
    Plant({"a": Local(["u"])}).fit(nonlinear_log(), iterations=1)
    assert [in_a_thread(lambda count=count: limited(count)) for count in (1, 2)] == before


def test_the_hosts_strict_jax_settings_change_nothing(nonlinear_log):
    plant, log = Plant({"a": Local(["u"]), "b": Physics("k * (a - b)", params={"k": 0.2})}), nonlinear_log()

    def results():
        model = plant.fit(log, iterations=2)
        move = Controller(model, mv={"u": MV()}, cv={"b": CV(setpoint=1)}, horizon=5).step({"u": 0, "a": 0, "b": 0})
        return [*model.predict(log)["b"], *model.gains["gain"], *model.estimates()["high"], move.inputs["u"]]

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.debug_nans(True):
        strict = results()
    np.testing.assert_array_equal(strict, results())


def test_only_the_calling_thread_sets_blas(nonlinear_log, monkeypatch):
    pools, askers = threads._thread_pools(), set()
    monkeypatch.setattr(threads, "_thread_pools", lambda: askers.add(threading.current_thread()) or pools)
    Plant({"a": Local(["u"])}).fit(nonlinear_log(), iterations=1)
    assert askers == {threading.current_thread()}


def test_a_fit_does_not_depend_on_the_number_of_cores(nonlinear_log, monkeypatch):
    plant, fits = Plant({"a": Local(["u", "b"], lags=4), "b": Local(["a"], lags=4)}), []
    for cores in (1, 3):
        for module in (threads, normal):
            monkeypatch.setattr(module, "CORES", cores)
        fits.append(plant.fit(nonlinear_log(2500), iterations=2).system.theta)
    np.testing.assert_array_equal(*fits)
