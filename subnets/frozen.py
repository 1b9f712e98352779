"""A read-only mapping that, unlike `types.MappingProxyType`, can be hashed and sent to another process."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property


class Frozen[Key, Value](Mapping[Key, Value]):
    def __init__(self, items: Mapping[Key, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: Key) -> Value:
        return self._items[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


class Later[Key, Value](Frozen[Key, Value]):
    """Worked out when it is first read."""

    def __init__(self, items: Callable[[], Mapping[Key, Value]]) -> None:
        self._make = items

    @cached_property
    def _items(self) -> dict[Key, Value]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return dict(self._make())

    def __reduce__(self) -> tuple[type, tuple[dict[Key, Value]]]:
        return Frozen, (self._items,)
