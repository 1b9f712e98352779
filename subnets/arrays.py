"""Array types and shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int_]
Flags = NDArray[np.bool_]
Array = Any  # NumPy outside a traced function, JAX inside


def padded(array: Array, shape: tuple[int, ...], fill: float = 0) -> Array:
    """`array` in the leading corner of a larger one."""
    array = np.asarray(array)
    result = np.full(shape, fill, array.dtype)
    result[tuple(slice(size) for size in array.shape)] = array
    return result


def bridged(series: Floats) -> Floats:
    """Straight lines across the gaps. Never for a series that is scored."""
    known = np.flatnonzero(np.isfinite(series))
    return np.interp(np.arange(len(series)), known, series[known]) if known.size else series


def squared_errors(predicted: Floats, measured: Floats) -> Floats:
    """``[2, signals]``: their sums and their counts. A run that has blown up scores infinity, and not "missing"."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares, known = (predicted - measured) ** 2, np.isfinite(measured)
        return np.array([np.where(np.isnan(squares), np.inf, squares).sum(0, where=known), known.sum(0)])


def common_shape(arrays: tuple[Array, ...]) -> tuple[int, ...]:
    """The smallest shape that holds each of `arrays`."""
    return tuple(max(sizes) for sizes in zip(*(np.shape(array) for array in arrays), strict=True))


def bucket(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, ...: few distinct shapes mean few compilations."""
    power = 1 << max(size - 1, 0).bit_length()
    return 3 * power // 4 if power >= 4 and size <= 3 * power // 4 else power
