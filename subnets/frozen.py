"""A read-only mapping that, unlike `types.MappingProxyType`, can be hashed and sent to another process."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Frozen(Mapping[_Key, _Value]):
    def __init__(self, items: Mapping[_Key, _Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: _Key) -> _Value:
        return self._items[key]

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


class Later(Frozen[_Key, _Value]):
    """Worked out when it is first read."""

    def __init__(self, items: Callable[[], Mapping[_Key, _Value]]) -> None:
        self._make = items

    @cached_property
    def _items(self) -> dict[_Key, _Value]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return dict(self._make())

    def __reduce__(self) -> tuple[type, tuple[dict[_Key, _Value]]]:
        return Frozen, (self._items,)
