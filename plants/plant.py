"""A plant: blocks wired by name, before they have seen data."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import pandas as pd

from ..subnets import Block, StructureError
from ..subnets.blocks.block import Outputs
from ..subnets.errors import require_known, whole
from ..subnets.frozen import Frozen
from ..subnets.graph.substeps import MAX_SUBSTEPS
from ..subnets.graph.wiring import Graph, check_kernel
from .clock import Clock
from .gains.statements import Stated, frozen
from .logs.records import Logs
lazy from .model import Model

Name = str | Outputs


def outputs_of(key: Name) -> Outputs:
    outputs = key if isinstance(key, tuple) else (key,)
    if not outputs or not all(isinstance(name, str) and name for name in outputs):
        raise StructureError(f"A block's key is its signal's name, or a tuple of names, not {key!r}.")
    return outputs


@dataclass(frozen=True, repr=False)
class Plant:
    """A sparse graph of blocks. Its inputs are the signals that are read but that no block predicts.

    >>> plant = Plant({"level": ARX(["inflow", "outflow"]), "outflow": Local(["level", "pump"])}, dt=10)
    >>> plant.inputs
    ('inflow', 'pump')
    """

    blocks: Mapping[Any, Block]
    """Each block under the signal that it predicts, or under a tuple of them."""
    _: KW_ONLY
    dt: float | str = 1
    """The sample time: seconds, or a text such as "5min"."""
    time_unit: str | None = None
    """What the rates of physics blocks are per. By default, the unit of `dt`."""
    substeps: int | None = None
    """Runge–Kutta steps in a sample. By default, enough for the fastest mode along the data."""
    signals: Mapping[str, str] = field(default_factory=dict)
    """Short names for tags, and expressions on tags. They are applied to any frame that lacks them."""
    loops: Mapping[str, str] = field(default_factory=dict)
    """For each input that a controller moved in the logs, the tag of that controller's setpoint."""
    gains: Stated = field(default_factory=dict)
    """What you know of steady gains: ``{"level": {"valve": "-", "feed": (0.5, 2)}}``."""
    clock: Clock = field(init=False, compare=False)
    graph: Graph = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.blocks, Mapping) or not self.blocks:
            raise StructureError('A plant needs its blocks by signal, as in Plant({"T2": ARX(["steam"])}).')
        for key, block in self.blocks.items():
            if not isinstance(block, Block):
                raise StructureError(f"{key!r} needs a block such as Local, Dense, ARX or Physics, not {block!r}.")
        if self.substeps is not None:
            whole(self.substeps, "substeps", 1, MAX_SUBSTEPS)
        graph = self.wired()
        for outputs, block in graph.blocks.items():
            check_kernel(outputs, block)
        object.__setattr__(self, "blocks", Frozen({key: graph.blocks[outputs_of(key)] for key in self.blocks}))
        object.__setattr__(self, "clock", Clock.of(self.dt, self.time_unit))
        object.__setattr__(self, "graph", graph)
        object.__setattr__(self, "signals", Frozen(self.signals))
        object.__setattr__(self, "gains", frozen(self.gains))
        if not isinstance(self.loops, Mapping) or not all(isinstance(tag, str) for tag in self.loops.values()):
            raise StructureError('Give loops as each input with its setpoint\'s tag, as in {"valve": "TIC-1.SP"}.')
        object.__setattr__(self, "loops", Frozen(self.loops))

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.graph.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.graph.outputs

    @property
    def structure(self) -> pd.DataFrame:
        """A row for each signal that each block reads: its first lag, which is the dead time, and all its lags."""
        rows = {}
        for key, block in self.blocks.items():
            outputs, lags = outputs_of(key), {}
            for signal, lag in block.taps(outputs):
                lags.setdefault(signal, set()).add(lag)
            for signal in lags:
                if signal not in self.graph.states:
                    found = [block.summary, min(lags[signal]), sorted(lags[signal])]
                    rows[", ".join(outputs), signal] = dict(zip(("block", "dead time", "lags"), found, strict=True))
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["predicts", "reads"])

    def wired(self, columns: Collection[str] = ()) -> Graph:
        """The graph for data with these `columns`, none of which is then taken for an expression."""
        return Graph({outputs_of(key): block for key, block in self.blocks.items()}, columns)

    def swap(self, signal: Name, block: Block) -> Plant:
        """This plant with another block for `signal`."""
        require_known([signal], self.blocks, "the key of a block")
        return replace(self, blocks={**self.blocks, signal: block})

    def fit(self, log: Logs, *, stop: Logs | None = None, **options: Any) -> Model:
        """Train every block on one frame or several.

        Training stops on the free-run error over `stop`, or else over the last fifth of the data. The other
        keywords are those of `Training`: seed, restarts, trainer, iterations, joint, window and executor.
        """
        return Model(self).fit(log, stop=stop, **options)

    def as_designed(self, point: Logs | Mapping[str, float]) -> Model:
        """A plant of physics blocks as a model, with its parameters as stated.

        `point` is a log or one value for each signal. It sets only the scales and the number of substeps.
        """
        for key, block in self.blocks.items():
            if block.scaled:
                raise StructureError(f"The block for {key!r} has no stated parameters. Use fit.")
        return Model(self).fit(pd.DataFrame([dict(point)]) if isinstance(point, Mapping) else point, iterations=0)

    def __repr__(self) -> str:
        blocks = "".join(f"    {key!r}: {block!r},\n" for key, block in self.blocks.items())
        return f"Plant({{\n{blocks}}}, dt={self.dt!r})"
