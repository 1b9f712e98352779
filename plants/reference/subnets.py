"""The evaporator's 13 subnets, and their linear counterparts."""

from collections.abc import Callable
from functools import partial

from ...subnets import Block, Dense, Local
from ..plant import Plant

# Effect 2 is wired as in Russell, Bakker and Chaplin (2000), and the rest by analogy. Each level also reads
# its own pump: the outflow answers within a sample, so its last reading does not tell the next.
READS = {
    "Ts": ["v", "T1", "Q0"],
    "T1": ["Ts", "T2", "Q0"],
    "T2": ["T1", "T3", "Q1"],
    "T3": ["T2", "T1", "Q2"],
    "Tph1": ["T2", "Q0", "N0"],
    "Tph2": ["T1", "Tph1", "Q0"],
    "L1": ["Q0", "Q1", "T1", "N1"],
    "L2": ["Q1", "Q2", "T2", "N2"],
    "L3": ["Q2", "Q3", "T3", "N3"],
    "Q0": ["N0", "T1", "Ts"],
    "Q1": ["T1 - T2", "N1", "L1"],
    "Q2": ["T2 - T3", "N2", "L2"],
    "Q3": ["T3", "T2", "N3", "L3"],
}
EFFECT = ("T2", "L2", "Q2")

# The order in which a change travels through the plant within one sample.
_DOWNSTREAM = ["Ts", "T1", "T2", "T3", "T1 - T2", "T2 - T3", "Q0", "Tph1", "Tph2", "Q1", "L1", "Q2", "L2", "Q3", "L3"]


def evaporator_graph(kind: Callable[..., Block], *, same_row: bool = False, **options: object) -> Plant:
    """One block of `kind` for each measured state, reading lags 1 to 3: ``evaporator_graph(ARX, refine=True)``.

    At those lags a change needs one sample for each block that it crosses, whereas steam reaches the third
    effect within a sample. With `same_row`, a block reads the signals upstream of it at lags 0 to 2.
    """
    blocks = {}
    for name, reads in READS.items():
        upstream = _DOWNSTREAM[: _DOWNSTREAM.index(name)] if same_row else []
        blocks[name] = kind({read: [0, 1, 2] if read in upstream else 3 for read in reads}, feedback=3, **options)
    return Plant(blocks, dt=10)


def papers_graph() -> Plant:
    """With the paper's kinds and lags: 1, 2 and 4 for a temperature, 1 to 3 for a level, and a dense net for a flow."""
    kinds = {"T": partial(Local, lags=[1, 2, 4]), "L": partial(Local, lags=3), "Q": partial(Dense, lags=1, hidden=5)}
    return Plant({name: kinds[name[0]](reads) for name, reads in READS.items()}, dt=10)
