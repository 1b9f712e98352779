from .discovery.discover import discover
from .judging.comparison import Comparison, compare
from .judging.crossvalidation import CrossValidation, cross_validate
from .judging.fitness import Fitness, fitness
from .judging.importance import Explanation, explain
from .judging.validation import Validation, validate
from .logs.inspection import Inspection, inspect_log
from .logs.preparation import Prepared, prepare
from .logs.reading import read_log
from .model import Model
from .plant import Plant
from .storage import load
from .studies.cases import Study
from .studies.study import study

__all__ = [
    "Comparison",
    "CrossValidation",
    "Explanation",
    "Fitness",
    "Inspection",
    "Model",
    "Plant",
    "Prepared",
    "Study",
    "Validation",
    "compare",
    "cross_validate",
    "discover",
    "explain",
    "fitness",
    "inspect_log",
    "load",
    "prepare",
    "read_log",
    "study",
    "validate",
]
