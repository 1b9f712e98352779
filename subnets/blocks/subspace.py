"""A linear state-space model by subspace identification, with no iteration.

A long ARX model turns the past inputs and outputs into a forecast of the coming outputs. The states are the strongest
directions of that forecast, and the matrices are regressions on them. Unlike a projection on the coming inputs, this
predictor-based form stays sound where the inputs are smooth, or follow the outputs.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Floats

_MOST_ROWS = 20_000
_RIDGE = 1e-9  # of the rows: keeps collinear columns harmless
_DOUBT = 0.2  # added to the readings' noise, or clean data would give corrections too violent to train
_DEPTH = 12  # rows of the past, or twice the order
MOST_CARRY = 0.95
_SLOWEST = 0.999


class Realisation(NamedTuple):
    """x[t] = A x[t-1] + B u[t] + a + K e[t-1], and y[t] = C x[t] + D v[t] + c + e[t]. Each state has variance one."""

    A: Floats
    B: Floats
    a: Floats
    C: Floats
    D: Floats
    c: Floats
    K: Floats
    carry: Floats
    """MOST_CARRY tanh(carry) of e[t-1] is to be expected in e[t]."""
    pace: Floats
    """How far each state typically moves in a row."""


def _regress(target: Floats, *parts: Floats) -> list[Floats]:
    """The coefficients of each part, and then the intercept."""
    design = np.column_stack([*parts, np.ones(len(target))])
    gram = design.T @ design + _RIDGE * max(len(design), 1) * np.eye(design.shape[1])
    *matrices, intercept = np.split(
        np.linalg.solve(gram, design.T @ target).T, np.cumsum([part.shape[1] for part in parts]), axis=1
    )
    return [*matrices, intercept[:, 0]]


def _stable(A: Floats) -> Floats:
    """With its unstable modes moved to just inside the unit circle."""
    poles, modes = np.linalg.eig(A)
    if np.abs(poles).max() <= 1:
        return A
    inside = np.where(np.abs(poles) > 1, _SLOWEST * poles / np.maximum(np.abs(poles), 1), poles)
    return ((modes * inside) @ np.linalg.pinv(modes)).real


def _observer(A: Floats, C: Floats, moves: Floats, misses: Floats) -> tuple[Floats, Floats]:
    """A gentle Kalman gain, and how much of each error it leaves to be seen again in the next row."""
    n, noise = len(A), np.cov(np.hstack([moves, misses]).T) + 1e-8 * np.eye(len(A) + len(C))
    Q, S, R = noise[:n, :n], noise[:n, n:], noise[n:, n:]
    doubted = R + _DOUBT**2 * np.eye(len(C))
    try:
        P = scipy.linalg.solve_discrete_are(A.T, C.T, Q, doubted, s=S)
    except np.linalg.LinAlgError, ValueError:  # a state that no output shows
        return np.zeros(S.shape), np.zeros(len(C))
    K = (A @ P @ C.T + S) @ np.linalg.inv(C @ P @ C.T + doubted)
    P = scipy.linalg.solve_discrete_lyapunov(A - K @ C, Q - K @ S.T - S @ K.T + K @ R @ K.T, method="bilinear")
    carry = np.diag(C @ ((A - K @ C) @ P @ C.T + S - K @ R)) / np.diag(C @ P @ C.T + R)
    return K, np.arctanh(np.clip(np.nan_to_num(carry) / MOST_CARRY, 0, 0.95))


def _forecast(predictor: Floats, depth: int, drives: int, width: int) -> Floats:
    """From the past to the next `depth` rows of outputs, with the coming inputs at zero."""
    outputs, size = predictor.shape
    series = np.eye(2 * depth * width, size)
    for start in range(0, depth * width, width):
        end = start + (depth + 1) * width
        series[end - outputs : end] = predictor @ series[start : start + depth * width + drives]
    return series.reshape(-1, width, size)[depth:, -outputs:].reshape(-1, size)


def realise(u: Floats, v: Floats, y: Floats, order: int) -> Realisation | None:
    """From standardised rows, with a row of NaN between records. None where too few of them are complete."""
    signals, drives = np.hstack([u, v, y]), u.shape[1]
    width = signals.shape[1]
    for depth in range(int(np.clip(len(y) // (20 * width), order, max(2 * order, _DEPTH))), 0, -1):
        if len(y) > depth + 2:
            complete = np.flatnonzero(sliding_window_view(np.isfinite(signals).all(1), depth + 2).all(1))
            if len(complete) > 2 * (depth + 1) * width:
                break
    else:
        return None
    stretches = sliding_window_view(signals.ravel(), (depth + 2) * width)[::width]
    rows = stretches[complete[:: len(complete) // _MOST_ROWS + 1]]
    # The past of a row ends with its own drives, which were applied before it.
    past, later = rows[:, : depth * width + drives], rows[:, width : (depth + 1) * width + drives]
    direct, output = np.split(rows[:, past.shape[1] : (depth + 1) * width], [v.shape[1]], axis=1)
    effect = _forecast(_regress(output, past, direct)[0], depth, drives, width)
    before, after, drive = past @ effect.T, later @ effect.T, later[:, -drives:]
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(before.T)))
    strongest = (directions / np.sqrt(np.maximum(variances, 1e-10 * variances[-1] + 1e-20)))[:, ::-1][:, :order]
    basis = np.pad(strongest, [(0, 0), (0, order - strongest.shape[1])])
    x, following = (before - before.mean(0)) @ basis, (after - before.mean(0)) @ basis

    A = _stable(_regress(following, x, drive)[0])
    B, a = _regress(following - x @ A.T, drive)
    C, D, c = _regress(output, x, direct)
    K, carry = _observer(A, C, following - x @ A.T - drive @ B.T, output - x @ C.T - direct @ D.T)
    return Realisation(A, B, a, C, D, c, K, carry, np.maximum((following - x).std(0), 1e-3))
