"""plant.toml. Its keys are the Python keywords, and are checked against their signatures."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from ...mpc import CV, MV, Controller, SoftSensor, closed_loop
from ...plants import Model, Plant, load, prepare
from ...plants.files import decoded
from ...plants.keywords import built, checked, keywords_of
from ...plants.kinds import block_from
from ...plants.logs.reading import READING
from ...plants.logs.signals import spans_time
from ...plants.reference import REFERENCES, Reference
from ...subnets import Block, CalandriaError
from ...subnets.errors import require_known
from ...subnets.training.options import Training

MAX_BYTES = 1 << 20
VALIDATION = 0.25
PREPARING = keywords_of(prepare, {"logs", "inputs", "outputs", "signals"})
_Files = Annotated[list[str | dict[str, Any]], pydantic.BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
_RUN = {
    "name": str,
    "folder": str,
    "files": _Files,
    "use": Literal["train", "stop", "validation"],
    "constants": dict[str, float],
    "initial": dict[str, float | Literal["first"]],
    "exclude": PREPARING["exclude"],
}
_DATA = {"files": _Files, "runs": list[dict[str, Any]], "validation": Annotated[float, pydantic.Field(ge=0, le=0.9)]}
_Schedules = dict[str, float | list[float] | dict[int, float]]
_SCENARIO = keywords_of(closed_loop, {"controller"}) | {
    "plant": str,
    "setpoints": _Schedules,
    "disturbances": _Schedules,
    "loads": _Schedules,
    "ramps": dict[str, dict[int, float]],
    "changes": dict[str, dict[str, dict[int, Any]]],
    "faults": dict[str, dict[int, float | str]],
}
_TABLES = dict.fromkeys(
    ("data", "blocks", "fit", "controller", "mv", "cv", "scenario", "soft_sensor"), dict[str, Any]
) | {
    "signals": dict[str, str],
    "loops": dict[str, str],
    "gains": dict[str, dict[str, Any]],
    "rivals": dict[str, dict[str, Any]],
}


def is_for_tables(plant: Plant) -> bool:
    """Whether its rows are batches, with no order in time."""
    return not (plant.graph.memory or any(map(spans_time, plant.signals.values())) or plant.dt != 1)


@dataclass(frozen=True)
class Project:
    path: Path
    runs: list[dict[str, Any]]
    reading: dict[str, Any]
    preparing: dict[str, Any]
    validation: float
    plant: Plant
    fit: dict[str, Any]
    controller: dict[str, Any]
    scenario: dict[str, Any]
    soft_sensor: dict[str, Any]
    rivals: dict[str, Plant]

    @property
    def is_table(self) -> bool:
        return is_for_tables(self.plant)

    def beside(self, ending: str) -> Path:
        """An output file: plant.toml gives plant.cal, plant-report.html and so on."""
        return self.path.with_name(self.path.stem + ending)

    def require_variables(self) -> None:
        if not self.controller["mv"] or not self.controller["cv"]:
            raise CalandriaError(
                f"{self.path} needs an [mv.NAME] table for each input to move, and a [cv.NAME] for each output to hold."
            )

    def target(self, named: str | None = None) -> Model | Reference | None:
        """The plant to control in simulation: the one `named`, or else the scenario's, if it has one."""
        folder, named = (Path(), named) if named else (self.path.parent, self.scenario.get("plant"))
        if named and not Path(named).suffix:
            require_known([named], REFERENCES, "a reference plant or a model file")
            return REFERENCES[named]()
        return load(folder / named) if named else None

    def model(self) -> Model:
        """The fitted model, provided that it is still the one that the project describes."""
        path = self.beside(".cal")
        if not path.exists():
            raise CalandriaError(f"There is no {path} yet. Run: calandria fit {self.path}")
        model = load(path)
        same_clock = "dt" not in self.preparing or model.plant.clock == self.plant.clock
        if not same_clock or any(
            getattr(model.plant, k) != getattr(self.plant, k) for k in ("blocks", "signals", "loops", "gains")
        ):
            raise CalandriaError(
                f"The blocks, signals, loops, gains or dt have changed since {path} was fitted. Run: calandria fit "
                f"{self.path}"
            )
        return model


def read_project(path: Path) -> Project:
    if not path.is_file():
        raise CalandriaError(f"There is no project file {path}. `calandria init` writes one from a log.")
    if path.stat().st_size > MAX_BYTES:
        raise CalandriaError(f"{path} is larger than a project file may be, {MAX_BYTES >> 20} MiB. Is it the log?")
    try:
        return _project(
            path, checked(tomllib.loads("\n".join(decoded(path).splitlines())), _TABLES, "the project file")
        )
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CalandriaError(
            f"{path} is not valid TOML: {error}. Text needs straight quotation marks, numbers a decimal point, "
            "true and false small letters, and paths / in place of \\."
        ) from None
    except CalandriaError as error:
        raise CalandriaError(f"{path}: {error}") from None


def _chosen(table: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key in keys}


def _blocks(tables: Mapping[str, Any], group: str) -> dict[Any, Block]:
    blocks = {}
    for name, table in tables.items():
        where = f"[{group}.{name}]"
        _require_quoted(table, where)
        key = (
            checked({"outputs": table.pop("outputs")}, {"outputs": tuple[str, ...]}, where)
            if "outputs" in table
            else {}
        )
        blocks[key.get("outputs", name)] = block_from(table, where)
    return blocks


def _project(path: Path, tables: dict[str, Any]) -> Project:
    data = checked(tables.get("data", {}), _DATA | READING | PREPARING, "[data]")
    runs = [checked(run, _RUN, "[[data.runs]]") for run in data.get("runs", [])]
    runs = [{"files": data["files"]}, *runs] if "files" in data else runs
    if not runs or not all(run.get("files") for run in runs):
        raise CalandriaError('Name the logs: files = ["log.csv"] under [data], or under each [[data.runs]].')
    runs = [{"name": f"run {i}", "folder": ""} | run for i, run in enumerate(runs, start=1)]
    if len({run["name"] for run in runs}) < len(runs):
        raise CalandriaError("Two of [[data.runs]] have the same name. Rename one.")
    if not tables.get("blocks"):
        raise CalandriaError("There are no blocks. Add a [blocks.NAME] table for each signal to predict.")
    fit = checked(tables.get("fit", {}), keywords_of(Training, {"executor"}) | {"substeps": int}, "[fit]")
    plant = Plant(
        _blocks(tables["blocks"], "blocks"),
        **_chosen(data, keywords_of(Plant)),
        substeps=fit.pop("substeps", None),
        **_chosen(tables, dict.fromkeys(["signals", "loops", "gains"])),
    )
    if fit.get("window") == 0:  # TOML cannot say None
        fit["window"] = None
    built(Training, fit, "[fit]")
    controller = checked(tables.get("controller", {}), keywords_of(Controller, {"model", "mv", "cv"}), "[controller]")
    for group, kind in (("mv", MV), ("cv", CV)):
        controller[group] = {}
        for name, table in tables.get(group, {}).items():
            _require_quoted(table, f"[{group}.{name}]")
            controller[group][name] = built(kind, table, f"[{group}.{name}]")
    scenario = checked(tables.get("scenario", {}), _SCENARIO, "[scenario]")
    return Project(
        path,
        runs,
        _chosen(data, READING),
        _chosen(data, PREPARING),
        data.get("validation", VALIDATION),
        plant,
        fit,
        controller,
        scenario,
        checked(tables.get("soft_sensor", {}), keywords_of(SoftSensor, {"model"}), "[soft_sensor]"),
        {
            name: replace(plant, blocks=_blocks(own, f"rivals.{name}"), loops={}, gains={})
            for name, own in tables.get("rivals", {}).items()
        },
    )


def _require_quoted(table: Any, where: str) -> None:
    """[blocks.FIC-101.PV] is a table PV inside a table FIC-101."""
    if not isinstance(table, dict):
        raise CalandriaError(f"{where} must be a table of keys and values, not {table!r}.")
    inner = [
        key
        for key, value in table.items()
        if isinstance(value, dict) and key.lower() not in ("reads", "params", "bounds", "initial")
    ]
    if inner and len(inner) == len(table):
        group, name = where[1:-1].split(".", 1)
        raise CalandriaError(f'A tag with a dot needs quotation marks: [{group}."{name}.{inner[0]}"].')
