"""Calls without overhead: CasADi functions on arrays that stay in place."""

import casadi
import numpy as np

from ...subnets.arrays import Floats


class Buffered:
    """Write into `inputs`, call, and read `outputs`: flat float64 arrays of nonzeros, column by column."""

    def __init__(self, function: casadi.Function) -> None:
        self._function = function
        self._buffer, self._evaluate = function.buffer()
        self.inputs: dict[str, Floats] = {name: np.zeros(function.nnz_in(name)) for name in function.name_in()}
        self.outputs: dict[str, Floats] = {name: np.zeros(function.nnz_out(name)) for name in function.name_out()}
        for attach, arrays in ((self._buffer.set_arg, self.inputs), (self._buffer.set_res, self.outputs)):
            for i, array in enumerate(arrays.values()):
                if array.size:
                    attach(i, array.data)  # pyright: ignore[reportCallIssue]

    def __call__(self, **arrays: Floats) -> dict[str, Floats]:
        """The outputs are overwritten by the next call."""
        for name, array in arrays.items():
            self.inputs[name][:] = array.ravel()
        self._evaluate()
        return self.outputs

    def succeeded(self) -> bool:
        """For a solver. After a failure its outputs still hold the solution before."""
        return bool(self._buffer.stats()["success"])
