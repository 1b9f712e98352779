from typing import Any

from . import ndarray

type NDArray[Scalar] = ndarray

def __getattr__(name: str) -> Any: ...
