"""The peers' side of training_speed.py: one recurrent subnet, trained by Optimistix or by pyrenn."""

import json
import sys
import time
from pathlib import Path

import numpy as np

path = Path(sys.argv[1])
job = json.loads(path.read_text())
u, y, lags, mask = (np.array(job[key]) for key in ("u", "y", "lags", "mask"))


def optimistix() -> dict:
    """The same masked net from the same start, with its Jacobian through the scan in forward mode."""
    import jax
    import jax.numpy as jnp
    import lineax
    import optimistix as optx

    jax.config.update("jax_enable_x64", True)
    first, places, neurons = lags.max(), np.nonzero(mask), len(mask)
    taps = np.stack([u[first - lag : len(u) - lag, i] for i in range(u.shape[1]) for lag in lags], axis=1)

    def errors(w: jnp.ndarray, _: None) -> jnp.ndarray:
        hidden = jnp.zeros(mask.shape).at[places].set(w[1 : -2 * neurons])
        driven, own = taps @ hidden[:, : -len(lags)].T + w[-2 * neurons : -neurons], hidden[:, -len(lags) :]

        def step(past: jnp.ndarray, drive: jnp.ndarray) -> tuple:
            now = w[0] + w[-neurons:] @ jnp.tanh(drive + own @ past[lags - 1])
            return jnp.concatenate([now[None], past[:-1]]), now

        return jax.lax.scan(step, jnp.array(y[:first][::-1]), driven)[1] - y[first:]

    linear = {"QR": lineax.QR(), "Cholesky": lineax.Normal(lineax.Cholesky())}[job["setting"]]
    solver, seconds = optx.LevenbergMarquardt(rtol=0, atol=0, linear_solver=linear), []
    for _ in range(4):
        began = time.perf_counter()
        found = optx.least_squares(errors, solver, jnp.array(job["start"]), max_steps=job["iterations"], throw=False)
        w = found.value.block_until_ready()
        seconds.append(time.perf_counter() - began)
    return {"cold": seconds[0], "warm": min(seconds[1:]), "error": float((errors(w, None) ** 2).mean())}


def pyrenn() -> dict:
    import pyrenn

    np.random.seed(0)  # noqa: NPY002
    net = pyrenn.CreateNN([u.shape[1], 4, 1], dIn=list(lags), dIntern=[], dOut=list(lags))
    began = time.perf_counter()
    pyrenn.train_LM(u.T, y[None], net, k_max=job["iterations"], E_stop=0)
    return {"iteration": (time.perf_counter() - began) / job["iterations"], "parameters": int(net["N"])}


path.write_text(json.dumps({"optimistix": optimistix, "pyrenn": pyrenn}[job["peer"]]()))
