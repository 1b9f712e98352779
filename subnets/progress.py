"""Progress bars, shown only to a person at a terminal or in a notebook."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

console = Console(stderr=True)


def track[Item](items: Iterable[Item], label: str | None, total: int) -> Iterator[Item]:
    """Yield `items` under a bar that vanishes when they end. No label, no bar."""
    if label is None or not (console.is_terminal or console.is_jupyter):
        yield from items
        return
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        yield from bar.track(items, total=total, description=escape(label))
