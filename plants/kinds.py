"""Blocks as tables of keywords, for project and model files."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ..subnets import ARX, Block, CalandriaError, Dense, Local, Physics, StateSpace
from ..subnets.errors import require_known
from .keywords import built

KINDS: tuple[type[Block], ...] = (Local, Dense, ARX, StateSpace, Physics)


def block_from(table: Any, where: str, kinds: Iterable[type[Block]] = KINDS) -> Block:
    """A block from its keywords and its `kind`, which by default is Physics for an equation and else Local."""
    if not isinstance(table, Mapping):
        raise CalandriaError(f"{where} must be a table of keys and values, not {table!r}.")
    known, keys = {kind.__name__.lower(): kind for kind in kinds}, {key.lower(): value for key, value in table.items()}
    kind = str(keys.pop("kind", "physics" if "equation" in keys else "local")).lower()
    require_known([kind], known, f"a kind of block, in {where}")
    return built(known[kind], keys, where)


def table_of(block: Block) -> dict[str, Any]:
    """The reverse of `block_from`."""
    if not dataclasses.is_dataclass(block) and vars(block):
        raise CalandriaError(
            f"A block kind with settings must be a dataclass to be saved, and {type(block).__name__} is not."
        )
    fields = dataclasses.fields(block) if dataclasses.is_dataclass(block) else ()
    return {"kind": type(block).__name__} | {field.name: getattr(block, field.name) for field in fields if field.init}
