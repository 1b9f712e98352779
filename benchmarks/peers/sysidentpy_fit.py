"""SysIdentPy on one job of scoreboard.py: for each output, FROLS over a polynomial of degree 2, sized by BIC."""

import sys
import time

import numpy as np
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares


def main() -> None:
    job, columns, seconds = dict(np.load(sys.argv[1])), [], 0.0
    own, longest, warmup = int(job["own_lags"]), int(job["input_lags"]), int(job["warmup"])
    # Its lags start at 1, so the inputs are moved up a row to give it lag 0 too.
    u, test_u = (np.vstack([job[name][1:], job[name][-1:]]) for name in ("u", "test_u"))
    lags = list(range(1, longest + 2))
    for target, warm in zip(job["y"].T, job["warm_y"].T, strict=True):
        began = time.perf_counter()
        model = FROLS(
            ylag=own,
            xlag=[lags] * u.shape[1] if u.shape[1] > 1 else lags,
            info_criteria="bic",
            n_info_values=30,
            estimator=LeastSquares(),
            basis_function=Polynomial(degree=2),
        )
        model.fit(X=u, y=target[:, None])
        seconds += time.perf_counter() - began
        first = warmup - model.max_lag
        with np.errstate(all="ignore"):
            columns.append(np.r_[warm[:first], model.predict(X=test_u[first:], y=warm[first:, None])[:, 0]])
    np.savez(sys.argv[2], **{"SysIdentPy": np.column_stack(columns), "SysIdentPy seconds": seconds})


if __name__ == "__main__":
    main()
