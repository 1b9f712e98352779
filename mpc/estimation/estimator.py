"""What a controller asks of an estimator."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from ...subnets.arrays import Floats

MAX_AGE = 2000
"""In samples: how far back a reading can be given or withdrawn."""


class Prediction(NamedTuple):
    """Of each measured output's present reading, before it is taken in."""

    values: Floats
    deviations: Floats
    """The standard deviations of the innovations."""
    movements: Floats
    """The changes since the last estimate."""


class StateEstimate(NamedTuple):
    """All that a prediction over the horizon starts from."""

    line: Floats
    """The model's delay line."""
    offsets: Floats
    """``[rows, graph.row]``, added to the blocks' predictions."""
    inputs: Floats
    """``[memory + rows, graph.inputs]``: the past, and then the present values held, or their forecasts."""


class Estimator(Protocol):
    """Each sample takes `start` or `predict`, any number of `revise`, and then `correct`. NaN is no reading."""

    age: int
    """The samples since `start`, or -1 before it."""
    row: Floats
    """The estimate of every signal that the model predicts."""
    innovations: Floats
    """By how many standard deviations each output's newest reading missed its prediction."""

    def reset(self) -> None: ...

    def start(self, inputs: Floats, readings: Floats) -> None:
        """Begin at a plant that has long been under `inputs`."""

    def predict(self, inputs: Floats) -> Prediction | None:
        """Go on by one sample. None says that the estimate is no longer finite."""

    def revise(self, output: int, ages: range, reading: float) -> None:
        """Replace an output's readings of so many samples ago."""

    def correct(self, readings: Floats) -> None: ...

    def estimate(self, rows: int, *, prior: bool = False) -> StateEstimate:
        """For a horizon of `rows`. The `prior` is the estimate as it was before `correct`."""
        ...

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...
