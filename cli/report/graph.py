"""Pictures of which signals each block reads."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle

from ...plants import Model
from .figures import COLOURS, WIDTH, plain, short


def _reads(model: Model, name: str) -> dict[str, set[int]]:
    """The lags at which a block reads each signal, directly or in an expression."""
    wiring, found = model.system.graph, {}
    for read, lag in wiring.blocks[wiring.owner[name]].taps(wiring.owner[name]):
        for source in _reads(model, read) if read in wiring.derived else [read] * (read not in wiring.states):
            found.setdefault(source, set()).add(lag)
    return found


def matrix(model: Model) -> Figure:
    """A row for each block and a column for each signal. Unlike arrows, it stays legible for a large plant."""
    signals, outputs = [*model.inputs, *model.outputs], model.outputs
    margin = 0.3 + 0.068 * max(len(short(name)) for name in signals)
    cell = min(0.7, (WIDTH - 0.2 - margin) / len(signals))
    width, height = cell * len(signals), min(cell, 0.4) * len(outputs)
    tall = height + margin + 0.1
    figure = Figure(figsize=(WIDTH, tall))
    axes = figure.add_axes((margin / WIDTH, 0.05 / tall, width / WIDTH, height / tall))
    for row, name in enumerate(outputs):
        is_lagged = model.system.graph.blocks[model.system.graph.owner[name]].scaled
        for source, lags in _reads(model, name).items():
            colour = COLOURS[source in model.inputs]
            axes.add_patch(Rectangle((signals.index(source) - 0.46, row - 0.44), 0.92, 0.88, color=colour, linewidth=0))
            if cell > 0.4 and is_lagged:
                text = f"{min(lags)}–{max(lags)}" if len(lags) > 1 else str(min(lags))
                axes.text(signals.index(source), row, text, ha="center", va="center", color="white", fontsize=8)
    size = 9 if cell > 0.2 else 7
    axes.set(xlim=(-0.5, len(signals) - 0.5), ylim=(len(outputs) - 0.5, -0.5))
    axes.set_xticks(range(len(signals)), [short(name) for name in signals], rotation=90, fontsize=size)
    axes.set_yticks(range(len(outputs)), [short(name) for name in outputs], fontsize=size)
    axes.xaxis.tick_top()
    axes.set_axisbelow(True)
    axes.grid(color="#eeeeee")
    return figure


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

    for name in wiring.outputs:
        for source in sorted(set(_reads(model, name)) - {name}):
            colour = COLOURS[1] if source in wiring.inputs else "#555555"
            style = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.13", "mutation_scale": 11, "linewidth": 0.9}
            axes.add_patch(FancyArrowPatch(places[source], places[name], shrinkA=19, shrinkB=19, color=colour, **style))
    return figure
