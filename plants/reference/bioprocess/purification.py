"""A generated table of purification batches, of the size of a published one for erythropoietin."""

import numpy as np
import pandas as pd

EFFECTS = {
    "perfusion rate": 0.1,
    "mass applied": 1.0,
    "first eluate density": -0.7,
    "first eluate concentration": 0.5,
    "second load": -0.15,
    "second yield": 0.05,
    "third load": -0.6,
    "purity ratio": 0.0,
    "recovery": 0.15,
    "acid share": 0.0,
    "third yield": 0.85,
}
"""Of one standard deviation of each input. Five dominate."""
_CURVED = ("mass applied", "third load")  # these saturate
_CORRELATION, _INTERACTION, _NOISE = 0.3, 0.25, 0.5


def table(*, rows: int = 204, seed: int = 0) -> pd.DataFrame:
    """Eleven correlated inputs, each on a scale of its own, and the `yield`."""
    rng = np.random.default_rng(seed)
    common, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, len(EFFECTS)))
    z = pd.DataFrame(np.sqrt(_CORRELATION) * common + np.sqrt(1 - _CORRELATION) * own, columns=list(EFFECTS))
    shaped = z.assign(**{name: np.tanh(z[name]) / 0.63 for name in _CURVED})
    result = shaped @ pd.Series(EFFECTS) + _INTERACTION * z["mass applied"] * z["third yield"]
    sizes = np.geomspace(0.1, 100, len(EFFECTS))
    return (sizes * (1 + 0.1 * z)).assign(**{"yield": 20 + result + _NOISE * rng.normal(size=rows)})
