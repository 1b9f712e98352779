"""The ready projects of the reference plants."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...plants.files import as_csv
from ...plants.reference import REFERENCES, Reference
from ...plants.reference.bioprocess import cephalosporin, phenol, purification, zymomonas
from ...plants.reference.subnets import READS
from ...subnets.errors import require_known
from .starter import block_tables, control_tables, project_text

# Physics projects start from these wrong values, and fit them. The other parameters are known.
_GUESSES = {"newell-lee": {"UA1": 0.15, "UA2": 7.5}, "van-de-vusse": {"beta": 0.8, "kw": 3000}}
# Each with its plant, its runs, and how many of the last are for validation.
_BATCHES = {
    "cephalosporin": (cephalosporin.hybrid, cephalosporin.runs, 1),
    "zymomonas": (zymomonas.estimator, zymomonas.runs, 1),
    "phenol": (phenol.haldane, phenol.runs, len(phenol.CHROMIUM)),
}


def _physics(reference: Reference, guesses: Mapping[str, float]) -> dict[str, Any]:
    tables = block_tables(reference.model.plant)
    for table in tables.values():
        if params := table.get("params"):
            table["params"] = {name: guesses.get(name, value) for name, value in params.items()}
            table |= {"fixed": fixed} if (fixed := [name for name in params if name not in guesses]) else {}
    return tables


def _project(name: str, reference: Reference, logs: Mapping[str, pd.DataFrame]) -> str:
    """`logs` are by their use, and lie beside the project under that name."""
    inputs, plant = list(reference.excitation), reference.model.plant
    tables: dict[str, Any] = {"control": f"{name}.toml"}
    if name in _GUESSES:
        tables |= {"blocks": _physics(reference, _GUESSES[name]), "time_unit": plant.time_unit}
    elif name == "quadruple-tank":
        tables["blocks"] = {"levels": {"outputs": ["h1", "h2"], "kind": "StateSpace", "reads": inputs, "states": 4}}
    elif name == "wide-milk":
        block = {"kind": "StateSpace", "reads": inputs, "states": 6, "hidden": 4, "members": 3}
        tables["blocks"] = {"product": {"outputs": ["x3", "Q3", "T2"], **block}}
    else:
        tables = control_tables(logs["train"], inputs, ["T2", "L2", "Q0", "L1", "L3"], 20, reference.nominal)
        tables["blocks"] = {signal: {"kind": "Local", "reads": reads, "lags": 3} for signal, reads in READS.items()}
    return project_text(plant=name, runs=[{"files": [f"{use}.csv"], "use": use} for use in logs], dt=plant.dt, **tables)


def trial_files(name: str, seed: int, project_name: str) -> dict[str, str]:
    """The text of the logs and of the project, by file name."""
    require_known([name], [*REFERENCES, *_BATCHES, "purification"], "a reference plant")
    if name in REFERENCES:
        reference = REFERENCES[name]()
        logs = dict[str, Any](
            zip(("train", "stop", "validation"), (one.log for one in reference.trials(seed=seed)), strict=True)
        )
        project = _project(name, reference, logs)
    elif name in _BATCHES:
        make, runs, held = _BATCHES[name]
        plant, logs = make(), {f"run-{i}": one.log for i, one in enumerate(runs(seed=seed), start=1)}
        uses = [{}] * (len(logs) - held) + [{"use": "validation"}] * held
        tables = [{"files": [f"{stem}.csv"], **use} for stem, use in zip(logs, uses, strict=True)]
        project = project_text("batches", dt=plant.dt, runs=tables, signals=plant.signals, blocks=block_tables(plant))
    else:
        logs, inputs = {"batches": purification.table(seed=seed)}, list(purification.EFFECTS)
        project = project_text("table", file="batches.csv", inputs=inputs, outputs=["yield"], hidden=len(inputs))
    return {f"{stem}.csv": as_csv(log) for stem, log in logs.items()} | {project_name: project}
