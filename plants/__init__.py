"""The plant graph, its fitted model, and studies of it."""

from .comparison import Comparison, compare
from .model import Model
from .plant import Plant

__all__ = ["Comparison", "Model", "Plant", "compare"]
