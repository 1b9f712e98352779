"""From logs and the names of inputs and outputs to a fitted model."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from ...subnets import ARX, DataError, StructureError
from ...subnets.blocks.lagged import Lags, lags_by_read
from ...subnets.errors import listed, require_known
from ...subnets.graph.system import System
from ...subnets.graph.tape import Record, length
from ...subnets.progress import track
from ...subnets.threads import one_blas_thread
from ...subnets.training.data import measured_share, rows_of, with_derived, with_scales
from ...subnets.training.options import Training
from ...subnets.training.schedule import Fit
from ..clock import sample_time
from ..fitting import Material
from ..gains.evidence import UNKNOWN
from ..logs.records import Logs, frames
from ..model import Model
from ..plant import Plant
from ..regression import standardised
from .candidates import Judge
from .screening import Proposal, propose
from .search import KINDS, Search

MAX_SIGNALS = 200
LEAST_ROWS, _MOST_ROWS, _STRETCH = 20, 30_000, 5000
_SETTLING = 16  # rows of warm-up beyond the longest lag


def _names(names: Sequence[str], what: str) -> list[str]:
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not names or not all(isinstance(name, str) for name in names):
        raise StructureError(f"Give {what} as a list of at least one column's name, not {names!r}.")
    return names


def _searched(records: Sequence[Record]) -> list[Record]:
    """Stretches from all over a long log. They tell the structure as well as the whole would."""
    if sum(map(length, records)) <= _MOST_ROWS:
        return list(records)
    parts = [rows_of(r, start, start + _STRETCH) for r in records for start in range(0, length(r), _STRETCH)]
    share = _MOST_ROWS / sum(map(length, parts))
    return [parts[i] for i in np.unique(np.linspace(0, len(parts) - 1, max(int(share * len(parts)), 1)).astype(int))]


def _proposals(
    material: Material, records: Sequence[Record], output: str, given: Mapping[str, Lags | None]
) -> tuple[Proposal, Proposal]:
    """From the inputs alone, and from the other outputs too."""
    evidence, graph = material.evidence, material.graph
    stated = [source for name, source in evidence.stated if name == output]
    held = {name: loop for name, loop in evidence.loops.items() if loop.output == output}
    constant = [name for name in graph.inputs if not np.ptp(np.concatenate([record[name] for record in records]))]
    # A controller answers within the row, so at lag 0 a fit would find the controller, backwards.
    first = {name: int(name in held and held[name].is_certain) for name in graph.inputs if name not in constant}
    fixed: dict[str, tuple[int, ...]] = {
        name: (1, 2, 3) for name in held if first.get(name) and evidence.status(output, name) == UNKNOWN
    }
    fixed.update(lags_by_read({name: lags for name, lags in given.items() if lags is not None}, None, 1))
    first = {name: lag for name, lag in first.items() if name in fixed or name not in given}
    others = {name: 1 for name in graph.outputs if name != output and name not in given}
    results = []
    for candidates in [first, *[first | others] * bool(others)]:
        proposal = propose(records, output, candidates, [*stated, *held, *evidence.flaws])
        results.append(proposal._replace(reads=proposal.reads | fixed, given=tuple(given)))
    return results[0], results[-1]


def _left_out(material: Material, plant: Plant) -> list[str]:
    return [
        f"{name!r} is left out: {material.evidence.flaws.get(name, 'no output shows an effect of it')}."
        for name in material.graph.inputs
        if name not in plant.wired(material.columns).inputs
    ]


def discover(
    log: Logs,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    reads: Mapping[str, Mapping[str, Lags | None]] | None = None,
    kinds: Collection[str] = KINDS,
    nonlinear: bool = True,
    seed: int = 0,
    stable: bool = True,
    executor: Executor | None = None,
    **plant: Any,
) -> Model:
    """Find what each output reads, at which lags, and with which kind and size of block; and fit it.

    `model.plant.structure` is the result as a table, and `model.history` has every candidate's cross-validated error.
    `reads` overrules edges: ``{"T2": {"steam": [4, 5], "feed": None}}`` sets one and forbids the other. `kinds` and
    `nonlinear` narrow the search. The other keywords are those of `Plant`; `dt` comes from the log's index.
    """
    inputs, outputs, reads, logs = _names(inputs, "inputs"), _names(outputs, "outputs"), reads or {}, frames(log)
    if both := [name for name in inputs if name in outputs]:
        raise StructureError(f"{listed(both)} is given as both an input and an output. Choose one.")
    if len(inputs) + len(outputs) > MAX_SIGNALS:
        raise StructureError(f"discover takes up to {MAX_SIGNALS} signals. Model the plant a section at a time.")
    spelt = {kind.lower(): kind for kind in KINDS}
    require_known(
        map(str.lower, kinds := _names(list(kinds) if not isinstance(kinds, str) else kinds, "kinds")),
        spelt,
        "a kind that discover tries",
    )
    require_known(plant, ["dt", "time_unit", "signals", "loops", "gains"], "an option of discover")
    require_known(reads, outputs, "an output, in reads")
    require_known([name for row in reads.values() for name in row], inputs, "an input, in reads")
    options, plant = (
        Training(seed=seed, stable=stable, executor=executor),
        {"dt": sample_time(next(iter(logs.values())).index), **plant},
    )
    everything = Plant(dict.fromkeys(outputs, ARX(inputs, lags=range(2), feedback=1)), **plant)
    material = Material(everything, logs, {})
    for name in outputs:
        require_known([name], material.columns, "a column of the log")
        readings = np.concatenate([record[name] for record in material.raw])
        if not measured_share(name, material.raw) or np.nanmin(readings) == np.nanmax(readings):
            raise DataError(f"Nothing can be learned about {name!r}: it is constant or empty. Leave it out.")
    if (longest := max(map(length, material.raw))) < LEAST_ROWS:
        raise DataError(
            f"The longest unbroken record has {longest} rows, and a dynamic model needs at least {LEAST_ROWS}."
        )

    with one_blas_thread():
        lessons = [with_derived(record, material.graph) for record in material.lessons[0]]
        records, blank = _searched(lessons), with_scales(System(material.graph, {}, {}, everything.clock.step), lessons)
        standard, alone, wired = standardised(records), {}, {}
        for name in track(outputs, "Looking for dead times", len(outputs)):
            alone[name], wired[name] = _proposals(material, standard, name, reads.get(name, {}))
        # Outputs that tell of one another compete for a block together.
        groups = scipy.sparse.csgraph.connected_components(
            np.array([[b in wired[a].reads for b in outputs] for a in outputs]), directed=False
        )[1]
        blocks, fits = {}, []
        for group in np.unique(groups):
            names = tuple(name for name, own in zip(outputs, groups, strict=True) if own == group)
            memory = max(max([p.feedback, *map(max, p.reads.values())]) for n in names for p in (alone[n], wired[n]))
            search = Search(
                Judge(blank, records, names, min(memory + _SETTLING, max(memory, longest // 10))),
                {name: alone[name] for name in names},
                {name: wired[name] for name in names},
                options,
                [spelt[kind.lower()] for kind in kinds],
                # A net has nothing to add to a linear estimate.
                nonlinear and not (set(names) <= set(material.evidence.replaced) and len(kinds) > 1),
                # Least squares gets the readings themselves, and so cannot be the answer where they would mislead it.
                must_train=bool(material.evidence.replaced) and not (everything.gains or everything.loops),
            )
            best, fit = search.run()
            blocks |= {key[0] if len(key) == 1 else key: block for key, block in best.items()}
            fits.append(fit)
        used = Plant(blocks).wired(material.columns).inputs
        found = replace(
            everything, blocks=blocks, loops={name: tag for name, tag in everything.loops.items() if name in used}
        )
        notes, steps = _left_out(material, found), [step for fit in fits for step in fit.steps]
        values = {key: value for fit in fits for key, value in fit.system.values.items()}
        system = replace(blank, graph=found.wired(material.columns), values=values).with_state_scales()
        if sum(map(length, records)) < sum(map(length, lessons)) or material.revised(system):
            model = found.fit(log, seed=seed, stable=stable, executor=executor)
            return replace(model, _steps=(*steps, *model._steps), notes=(*notes, *model.notes))
    return material.model(found, Fit(system, steps, [held for fit in fits for held in fit.held]), notes=notes)
