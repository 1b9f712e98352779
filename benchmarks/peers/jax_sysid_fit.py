"""jax-sysid on one job of scoreboard.py: a linear and a neural state-space model, as its README builds them."""

import sys
import time

import jax.numpy as jnp
import numpy as np
from jax_sysid.models import LinearModel, Model

NEURONS = 8


def neural(states: int, outputs: int, inputs: int) -> Model:
    def step(x: jnp.ndarray, u: jnp.ndarray, params: list) -> jnp.ndarray:
        p = params
        return p[0] @ x + p[1] @ u + p[2] @ jnp.tanh(p[3] @ x + p[4] @ u + p[5]) + p[6]

    def output(x: jnp.ndarray, u: jnp.ndarray, params: list) -> jnp.ndarray:
        p = params
        return p[7] @ x + p[8] @ u + p[9] @ jnp.tanh(p[10] @ x + p[11] @ u + p[12]) + p[13]

    rng = np.random.default_rng(0)

    def layer(width: int) -> list[np.ndarray]:
        shapes = [(width, inputs), (width, NEURONS), (NEURONS, states), (NEURONS, inputs)]
        return [*(0.1 * rng.normal(size=shape) for shape in shapes), np.zeros(NEURONS), np.zeros(width)]

    model = Model(states, outputs, inputs, state_fcn=step, output_fcn=output)
    model.init(params=[0.5 * np.eye(states), *layer(states), 0.1 * rng.normal(size=(outputs, states)), *layer(outputs)])
    return model


def main() -> None:
    job, results = dict(np.load(sys.argv[1])), {}
    (_, inputs), (_, outputs), warmup = job["u"].shape, job["y"].shape, int(job["warmup"])
    states = int(np.clip(2 * outputs, 3, 8))
    for name in ("linear", "neural"):
        began = time.perf_counter()
        sizes = (states, outputs, inputs)
        model = LinearModel(*sizes, feedthrough=True) if name == "linear" else neural(*sizes)
        model.loss(rho_x0=1e-4, rho_th=1e-4)
        model.optimization(adam_epochs=1000, lbfgs_epochs=1000, iprint=-1)
        model.fit(job["y"], job["u"])
        results[f"jax-sysid {name} seconds"] = time.perf_counter() - began
        start = model.learn_x0(job["test_u"][:warmup], job["warm_y"], verbosity=False)
        results[f"jax-sysid {name}"] = np.asarray(model.predict(start, job["test_u"])[0])
    np.savez(sys.argv[2], **results)


if __name__ == "__main__":
    main()
