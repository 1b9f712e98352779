"""The evaporator's 13 subnets, and their linear counterparts."""

from collections.abc import Callable

from ...subnets import Block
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


def evaporator_graph(kind: Callable[..., Block], **options: object) -> Plant:
    """One block of `kind` for each measured state, reading lags 1 to 3: ``evaporator_graph(ARX, refine=True)``."""
    return Plant({name: kind(reads, lags=3, **options) for name, reads in READS.items()}, dt=10)
