"""The plant graph, its fitted model, and studies of it. Each name loads when it is first used."""

lazy from .discovery.discover import discover
lazy from .judging.comparison import Comparison, compare
lazy from .judging.crossvalidation import CrossValidation, cross_validate
lazy from .judging.fitness import Fitness, fitness
lazy from .judging.importance import Explanation, explain
lazy from .judging.validation import Validation, validate
lazy from .logs.inspection import Inspection, inspect_log
lazy from .logs.preparation import Prepared, prepare
lazy from .logs.reading import read_log
lazy from .model import Model
lazy from .plant import Plant
lazy from .storage import load
lazy from .studies.cases import Study
lazy from .studies.study import study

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
