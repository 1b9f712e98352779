"""Model files: a zip of JSON and arrays. They hold no pickle, and loading runs no code from them."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..subnets import Block, CalandriaError
from ..subnets.errors import finite, whole
from ..subnets.frozen import Frozen
from ..subnets.graph.substeps import MAX_SUBSTEPS
from ..subnets.graph.system import Scale, System, declared
from ..subnets.training.schedule import Step
from .files import as_json, name_of, write
from .gains.evidence import Verdict
from .kinds import KINDS, block_from, table_of
from .model import Model
from .outliers.listing import BadRun
from .plant import Plant, outputs_of
from .uncertainty.envelope import Envelope, Shape
from .uncertainty.estimates import Doubt, Estimates
from .uncertainty.margins import COVERAGES, HORIZONS, Margins

FORMAT = 1
MAX_BYTES = 256 << 20
"""Unpacked."""
Code = Iterable[Callable[..., Any]]


class ModelFileError(CalandriaError):
    """A model file that cannot be loaded."""


def save(model: Model, path: str | os.PathLike[str]) -> None:
    system, plant = model.system, model.plant
    blocks = [{"predicts": key, **table_of(block)} for key, block in plant.blocks.items()]
    functions = {id(value): value for block in blocks for value in block.values() if callable(value)}
    if len({name_of(function) for function in functions.values()}) < len(functions):
        raise CalandriaError(
            "Functions are stored by name, and two here have the same one. Define each with its own def."
        )
    description = {
        "format": FORMAT,
        "written_by": f"calandria {version('calandria')}",
        "plant": {name: getattr(plant, name) for name in ("dt", "time_unit", "substeps", "signals", "loops", "gains")},
        "blocks": blocks,
        "inputs": model.inputs,
        "substeps": system.substeps,
        "scales": {name: scale._asdict() for name, scale in system.scales.items()},
        "units": model.units,
        "noise": model.noise,
        "sparse": model.sparse,
        "margins": {name: widths.tolist() for name, widths in model._margins.widths.items()},
        "estimates": {name: doubt.stored() for name, doubt in model._estimates.doubts.items()},
        "envelope": model.envelope.shape and model.envelope.shape._asdict(),
        "verdicts": [{"output": y, "input": u, **verdict._asdict()} for (y, u), verdict in model.verdicts.items()],
        "notes": model.notes,
        "outliers": model.outliers.to_dict("records"),
        "data_hash": model.data_hash,
        "history": model.history.to_dict("records"),
        "arrays": [{"block": owner, "name": name} for owner, name in system.parameters],
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo("model.json"), as_json(description), zipfile.ZIP_DEFLATED)
        for i, key in enumerate(system.parameters):
            with archive.open(zipfile.ZipInfo(f"arrays/{i}.npy"), "w") as member:
                np.lib.format.write_array(member, np.asarray(system.values[key], float), allow_pickle=False)
    write(path, buffer.getvalue())


def load(path: str | os.PathLike[str], *, code: Code = ()) -> Model:
    """Read a model file. `code` lists the physics functions and the block kinds of your own that it names."""
    if not Path(path).is_file():
        raise ModelFileError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ModelFileError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB.")
            description = json.loads(archive.read("model.json"))
            if whole(description["format"], "format", 1) > FORMAT:
                raise ModelFileError(
                    f"{path} has format {description['format']}, from "
                    f"{description.get('written_by', 'a newer release')}. This release reads up to format {FORMAT}. "
                    "Upgrade Calandria."
                )
            return _model(description, archive, list(code))
    except ModelFileError, PermissionError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        EOFError,
        OSError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ModelFileError(
            f"{path} is damaged, or is not a model file ({error}). Restore it, or fit again."
        ) from None


def _block(table: dict[str, Any], code: list[Callable[..., Any]]) -> Block:
    given = {name_of(item): item for item in (*KINDS, *code)}

    def passed(name: str) -> Any:
        if name not in given:
            raise ModelFileError(
                f"This model needs the Python code of {name!r}. Pass it again: load(path, code=[{name}])."
            )
        return given[name]

    def is_function(value: Any) -> bool:
        return isinstance(value, dict) and isinstance(value.get("function"), str)

    keys = {
        key: passed(value["function"]) if key == "equation" and is_function(value) else value
        for key, value in table.items()
    }
    return block_from(keys, "the model file", [passed(table["kind"])])


def _model(description: dict[str, Any], archive: zipfile.ZipFile, code: list[Callable[..., Any]]) -> Model:
    keys = [table.pop("predicts") for table in description["blocks"]]
    blocks = {
        key if isinstance(key, str) else tuple(key): _block(table, code)
        for key, table in zip(keys, description["blocks"], strict=True)
    }
    plant = Plant(blocks, **description["plant"])
    graph = plant.wired(description["inputs"])
    stored = {(tuple(entry["block"]), entry["name"]): i for i, entry in enumerate(description["arrays"])}
    values = {}
    for key, parameter in declared(graph, graph.blocks).items():
        values[key] = np.lib.format.read_array(
            io.BytesIO(archive.read(f"arrays/{stored[key]}.npy")), allow_pickle=False
        )
        if values[key].shape != parameter.mask.shape or not np.isfinite(values[key]).all():
            raise ValueError(f"the array {key[1]!r} does not suit its block")
    scales = {
        name: Scale(
            **{key: finite(value, key, positive=key == "spread") for key, value in scale.items() if value is not None}
        )
        for name, scale in description["scales"].items()
    }
    if lacking := {*graph.inputs, *graph.row} - set(scales):
        raise ValueError(f"no scale for {lacking}")
    substeps = whole(description["substeps"], "substeps", 1, MAX_SUBSTEPS)
    system = System(graph, values, scales, plant.clock.step, substeps, plant.substeps is None)
    steps = tuple(
        Step(**step | {"error": np.inf} if step["error"] is None else step) for step in description["history"]
    )
    noise = {name: np.inf if value is None else float(value) for name, value in description["noise"].items()}
    units = Frozen({name: str(unit) for name, unit in description["units"].items()})
    verdicts = {(entry.pop("output"), entry.pop("input")): Verdict(**entry) for entry in description["verdicts"]}
    shape = len(HORIZONS) + 1, len(COVERAGES)
    widths = {name: np.array(table, float).reshape(shape) for name, table in description["margins"].items()}
    return Model(
        plant,
        system,
        frozenset(map(outputs_of, blocks)),
        steps,
        Frozen(verdicts),
        Margins(known=widths),
        Estimates(known={name: Doubt.of(**doubt) for name, doubt in description["estimates"].items()}),
        Envelope(known=description["envelope"] and Shape.of(system, **description["envelope"])),
        noise=Frozen(noise),
        sparse=tuple(map(str, description["sparse"])),
        units=units,
        notes=tuple(map(str, description["notes"])),
        data_hash=description["data_hash"],
        _bad_runs=tuple(BadRun(**run) for run in description.get("outliers", ())),
    )
