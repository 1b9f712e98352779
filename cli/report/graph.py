"""A picture of which signals each block reads."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from ...plants import Model
from .figures import COLOURS, WIDTH, plain


def graph(model: Model, places: Mapping[str, tuple[float, float]]) -> Figure:
    """Inputs are boxes and predicted signals are circles, at `places`. A block's reads of itself are not drawn."""
    wiring = model.system.graph
    figure = Figure(figsize=(WIDTH, 5))
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.98))
    xs, ys = zip(*places.values(), strict=True)
    axes.set(xlim=(min(xs) - 0.4, max(xs) + 0.4), ylim=(min(ys) - 0.4, max(ys) + 0.4))
    axes.axis("off")
    for name, place in places.items():
        is_input = name in wiring.inputs
        box = {"boxstyle": "square,pad=0.5" if is_input else "circle,pad=0.4", "facecolor": "white", "linewidth": 1.5}
        axes.text(*place, plain(name.center(4)), ha="center", va="center", bbox=box | {"edgecolor": COLOURS[is_input]})

    def reads(name: str) -> set[str]:
        outputs = wiring.owner[name]
        direct = {tap.signal for tap in wiring.blocks[outputs].taps(outputs)}
        return {source for read in direct for source in (reads(read) if read in wiring.derived else [read])}

    for name in wiring.outputs:
        for source in sorted(reads(name) - {name}):
            colour = COLOURS[1] if source in wiring.inputs else "#555555"
            style = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.13", "mutation_scale": 11, "linewidth": 0.9}
            axes.add_patch(FancyArrowPatch(places[source], places[name], shrinkA=19, shrinkB=19, color=colour, **style))
    return figure
