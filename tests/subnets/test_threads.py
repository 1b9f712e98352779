import threading
import time
from concurrent.futures import CancelledError

import jax.numpy as jnp
import numpy as np
import pytest
from calandria.plants import Plant
from calandria.subnets import Local, threads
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


def test_the_users_blas_setting_comes_back_whichever_thread_leaves_last():
    with threadpool_limits(2, "blas"):
        first, second = threads.one_blas_thread(), threads.one_blas_thread()
        for step in (first.__enter__, second.__enter__, lambda: first.__exit__(None, None, None)):
            step()
        assert {pool["num_threads"] for pool in threads._thread_pools().info()} == {1}
        second.__exit__(None, None, None)
        assert 2 in {pool["num_threads"] for pool in threads._thread_pools().info()}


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
