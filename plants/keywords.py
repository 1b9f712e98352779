"""Tables from project and model files, checked against the Python keywords that they stand for."""

import dataclasses
import functools
import inspect
import re
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pydantic

from ..subnets import CalandriaError
from ..subnets.errors import require_known

_CONFIG = pydantic.ConfigDict(arbitrary_types_allowed=True)


def keywords_of(target: Callable[..., Any], without: Collection[str] = ()) -> dict[str, Any]:
    """The names that `target` takes, with their types."""
    is_plain_class = isinstance(target, type) and not dataclasses.is_dataclass(target)
    hints = typing.get_type_hints(target.__init__ if is_plain_class else target)
    return {name: hints.get(name, Any) for name in inspect.signature(target).parameters if name not in without}


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(kind, config=_CONFIG)


def checked(table: Any, types: Mapping[str, Any], where: str) -> dict[str, Any]:
    """`table`, with its keys in lower case and its values of the right types."""
    if not isinstance(table, Mapping):
        raise CalandriaError(f"{where} must be a table of keys and values, not {table!r}.")
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise CalandriaError(f"{where} has a key twice, in different letter cases. Keep one.")
    require_known(lowered, types, f"a key of {where}")
    result = {}
    for key, value in lowered.items():
        try:
            if isinstance(value, bool) and not re.search(
                "bool|False|Any", str(types[key])
            ):  # pydantic would take it for 1
                raise CalandriaError(f"In {where}, {key} = {value!r} will not do. It is not a switch.")
            result[key] = _adapter(types[key]).validate_python(value)
        except pydantic.ValidationError as error:
            wishes = dict.fromkeys(
                e["msg"].removeprefix("Input should be ").split(", unable")[0] for e in error.errors()
            )
            raise CalandriaError(
                f"In {where}, {key} = {value!r} will not do. It should be {' or '.join(wishes)}."
            ) from None
    return result


def built(target: Callable[..., Any], table: Any, where: str) -> Any:
    """Call `target` with a table as its keywords."""
    given = checked(table, keywords_of(target), where)
    for name, parameter in inspect.signature(target).parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise CalandriaError(f"{where} needs the key {name!r}.")
    try:
        return target(**given)
    except CalandriaError as error:
        raise CalandriaError(f"In {where}: {error}") from None
