from .blocks.arx import ARX
from .blocks.block import Block, Parameter, Tap
from .blocks.dense import Dense
from .blocks.local import Local
from .blocks.physics import Physics
from .blocks.statespace import StateSpace
from .errors import CalandriaError, DataError, FitError, StructureError

__all__ = [
    "ARX",
    "Block",
    "CalandriaError",
    "DataError",
    "Dense",
    "FitError",
    "Local",
    "Parameter",
    "Physics",
    "StateSpace",
    "StructureError",
    "Tap",
]
