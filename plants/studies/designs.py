"""The experiments of Russell, Bakker and Chaplin (2000), laid out as cases for any plant."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from ...subnets import ARX, Block, Dense, Local, StructureError
from ...subnets.blocks.lagged import Lagged, Net
from ...subnets.errors import listed
from ..plant import Name, Plant, outputs_of
from ..reference.subnets import papers_graph
from . import fits
from .cases import Case

PAPER, DEFAULT, LINEAR = "paper's recipe", "default recipe", "least-squares ARX"
_PAPERS = {"window": None, "joint": False, "stable": False, "iterations": 500}
_HIDDEN = range(2, 13)
_BUDGETS = {
    "levenberg": (2, 4, 8, 16, 32, 64, 128),
    "adam": (50, 200, 800, 3200, 12800),
    "conjugate": (50, 200, 800, 3200),
}


@dataclass(frozen=True)
class Setting:
    plant: Plant
    records: fits.Records
    signals: Sequence[Name]
    """The keys of the blocks to study. With none, each design chooses."""
    rivals: Mapping[str, Plant]
    seeds: Sequence[int]
    options: Mapping[str, Any]

    def chosen(self, kind: type[Block], most: int | None = None) -> dict[Name, Any]:
        blocks = {key: self.plant.blocks[key] for key in self.signals or self.plant.blocks}
        suited = {key: block for key, block in blocks.items() if isinstance(block, kind)}
        if not suited or (self.signals and len(suited) < len(blocks)):
            raise StructureError(
                f"This study needs {'Local or Dense' if kind in (Net, Lagged) else kind.__name__} blocks, and those of "
                f"{listed([key for key in blocks if key not in suited], 5)} are of another kind. Change the kind."
            )
        return dict(list(suited.items())[: None if self.signals else most])

    def only(self, blocks: Mapping[Name, Block]) -> Plant:
        """They read all other signals from the log."""
        return replace(self.plant, blocks=blocks, loops={}, gains={})

    def recipes(self, plant: Plant, **more: Any) -> Iterator[tuple[dict[str, Any], Plant, dict[str, Any]]]:
        """Labels, plant and options: for one start from each seed, in the paper's way and in ours."""
        for is_papers in (True, False):
            nets = {
                k: replace(b, linear=not is_papers, members=1) for k, b in plant.blocks.items() if isinstance(b, Net)
            }
            for seed in self.seeds:
                # A block alone reads signals that follow it, which would look like a controller at work.
                options = {
                    "clean": bool(plant.gains or plant.loops),
                    **(_PAPERS | {"restarts": 1} if is_papers else {}),
                    **self.options,
                    **more,
                    "seed": seed,
                }
                yield (
                    {"recipe": PAPER if is_papers else DEFAULT, "seed": seed},
                    replace(plant, blocks={**plant.blocks, **nets}),
                    options,
                )


def _reads(blocks: Mapping[Name, Block]) -> dict[str, list[int]]:
    reads: dict[str, list[int]] = {}
    for key, block in blocks.items():
        for signal, lag in block.taps(outputs_of(key)):
            reads.setdefault(signal, []).append(lag)
    return reads


def _dense_like(key: Name, local: Net) -> Dense:
    """With the nearest number of weights."""
    outputs, bare = outputs_of(key), replace(local, linear=False, members=1)
    one, two = (Dense(local.reads, feedback=local.feedback, hidden=n, linear=False).count(*outputs) for n in (1, 2))
    return Dense(
        local.reads, feedback=local.feedback, hidden=max(1 + round((bare.count(*outputs) - one) / (two - one)), 1)
    )


def _linear(plant: Plant, **options: Any) -> Plant:
    nets = {key: block for key, block in plant.blocks.items() if isinstance(block, Lagged)}
    return replace(
        plant, blocks={**plant.blocks, **{k: ARX(b.reads, feedback=b.feedback, **options) for k, b in nets.items()}}
    )


def connections(setting: Setting) -> Iterator[Case]:
    for key, block in setting.chosen(Net).items():
        local = Local(block.reads, feedback=block.feedback)
        if setting.signals or len({tap.lag for tap in block.taps(outputs_of(key))}) > 1:
            for name, net in (("local", local), ("full", _dense_like(key, local))):
                for labels, plant, options in setting.recipes(setting.only({key: net}), restarts=1):
                    yield Case({"connected": name, **labels}, fits.by_signal, (plant, setting.records, options))


def modules(setting: Setting) -> Iterator[Case]:
    blocks = setting.chosen(Net, 3)
    outputs = tuple(name for key in blocks for name in outputs_of(key))
    if len(blocks) < 2:
        raise StructureError("This study needs two or more nets, to set beside one with all their outputs.")
    # One net gives its outputs all at once, so it cannot read any of them in the same row.
    names = {name: replace(setting.plant, blocks=blocks).graph.delays(name) for name in _reads(blocks)}
    reads = {n: [max(lag, bool(names[n].keys() & {*outputs})) for lag in lags] for n, lags in _reads(blocks).items()}
    single = Local({name: [int(lag) for lag in lags] for name, lags in reads.items()}, feedback=0)
    layouts = {
        "subnets": blocks,
        "one local net": {outputs: single},
        "one full net": {outputs: _dense_like(outputs, single)},
    }
    for name, layout in layouts.items():
        for labels, plant, options in setting.recipes(setting.only(layout), restarts=1):
            yield Case({"layout": name, **labels}, fits.by_signal, (plant, setting.records, options))


def models(setting: Setting) -> Iterator[Case]:
    setting.chosen(Net)
    found = [(f"nets, {labels['recipe']}", plant, options) for labels, plant, options in setting.recipes(setting.plant)]
    for name, plant in {LINEAR: _linear(setting.plant), **setting.rivals}.items():
        blocks = plant.blocks.values()
        seeds = setting.seeds if any(block.is_random for block in blocks) else setting.seeds[:1]
        found += [(name, plant, {**setting.options, "seed": seed}) for seed in seeds]
        if not any(block.scaled for block in blocks):
            found.append((f"{name}, as designed", plant, {"iterations": 0, "seed": seeds[0]}))
    for name, plant, options in found:
        is_first = options["seed"] == setting.seeds[0]
        yield Case({"model": name, "seed": options["seed"]}, fits.in_full, (plant, setting.records, options, is_first))


def hidden(setting: Setting) -> Iterator[Case]:
    has_dense = any(isinstance(block, Dense) for block in setting.plant.blocks.values())
    blocks = setting.chosen(Dense if has_dense and not setting.signals else Net)
    for (key, block), size in product(blocks.items(), _HIDDEN):
        net = Dense(block.reads, feedback=block.feedback, hidden=size)
        for labels, plant, options in setting.recipes(setting.only({key: net}), restarts=1):
            yield Case({"neurons": size, **labels}, fits.by_signal, (plant, setting.records, options))


def training(setting: Setting) -> Iterator[Case]:
    setting.chosen(Net)
    ways = {
        "teacher forcing": {"window": 1, "joint": False},
        "block by block": {"joint": False},
        "joint": {"joint": True, "iterations": setting.options.get("iterations")},
    }
    for name, way in ways.items():
        for labels, plant, options in setting.recipes(setting.plant, restarts=1, **way):
            yield Case({"training": name, **labels}, fits.overall, (plant, setting.records, options))


def trainers(setting: Setting) -> Iterator[Case]:
    alone = setting.only(setting.chosen(Net, 1))
    for trainer, budgets in _BUDGETS.items():
        for budget in budgets:
            for labels, plant, options in setting.recipes(alone, restarts=1, trainer=trainer, iterations=budget):
                yield Case(
                    {"trainer": trainer, "budget": budget, **labels}, fits.timed, (plant, setting.records, options)
                )


def solids(setting: Setting) -> Iterator[Case]:
    """Always on the simulator, with new trials for each seed."""
    narrow, reads = papers_graph(), ["v", "N0", "T2", "Q3", "x3"]
    wide = replace(narrow, blocks={name: Local([r for r in reads if r != name], lags=3) for name in reads[2:]})
    products = {
        "water": ("evaporator", narrow),
        "milk": ("evaporator-milk", narrow),
        "milk, wide range": ("wide-milk", wide),
    }
    for label, (name, graph) in products.items():
        found = [(f"nets, {labels['recipe']}", plant, options) for labels, plant, options in setting.recipes(graph)]
        for model, plant in ((LINEAR, _linear(graph)), ("linear, trained jointly", _linear(graph, refine=True))):
            found += [(model, plant, {**setting.options, "seed": seed}) for seed in setting.seeds]
        for model, plant, options in found:
            labels = {"product": label, "model": model, "seed": options["seed"]}
            yield Case(labels, fits.simulated, (name, options["seed"], plant, options))


class Design(NamedTuple):
    cases: Callable[[Setting], Iterator[Case]]
    by: Sequence[str]
    """The labels to keep apart. The last is the one that is compared."""
    question: str


DESIGNS = {
    "connections": Design(
        connections, ("recipe", "signal", "connected"), "Locally against fully connected nets of equal size"
    ),
    "modules": Design(modules, ("recipe", "signal", "layout"), "A net for each signal against one net for them all"),
    "models": Design(models, ("signal", "model"), "Nets, ARX and the rivals, on every signal and horizon"),
    "hidden": Design(hidden, ("recipe", "signal", "neurons"), "From 2 to 12 hidden neurons"),
    "training": Design(
        training, ("recipe", "training"), "Teacher forcing, free runs block by block, and joint training"
    ),
    "solids": Design(solids, ("product", "model"), "Nets against linear models, on simulated water and milk"),
    "trainers": Design(trainers, ("recipe", "trainer", "budget"), "Error against wall time for each trainer"),
}
