"""`study`: one of the designs, on your plant or on the simulated evaporator."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from ...subnets import CalandriaError, StructureError
from ...subnets.errors import require_known
from ...subnets.training.options import Training
from ..logs.records import Logs, frames
from ..plant import Plant
from ..reference import analytical_evaporator, evaporator
from ..reference.subnets import EFFECT, papers_graph
from .cases import Folder, Study, run_cases, seeds_of
from .designs import DESIGNS, Setting
from .fits import Records

_FAILED = 3  # times the least error of its signal and recipe


def study(
    name: str,
    plant: Plant | None = None,
    log: Logs | None = None,
    validation: Logs | None = None,
    *,
    stop: Logs | None = None,
    signals: Sequence[str] = (),
    rivals: Mapping[str, Plant] | None = None,
    seeds: int | Sequence[int] = 10,
    executor: Executor | None = None,
    folder: Folder = None,
    **options: Any,
) -> Study:
    """Run "connections", "modules", "models", "hidden", "training", "solids" or "trainers" from many seeds.

    Variants of `plant` are fitted to `log`, and run free over `validation`. With none of the three, it is the paper's
    graph on the simulated evaporator. `signals` chooses the blocks to vary. Finished cases are kept in `folder`, and
    are not run again. The other keywords are those of `fit`.
    """
    require_known([name], DESIGNS, "a study")
    require_known(options, Training.__dataclass_fields__.keys() - {"seed"}, "an option of study")
    Training(**options)
    signals = [signals] if isinstance(signals, str) else signals
    if plant is None and log is None and validation is None:
        plant, rivals = papers_graph(), {"analytical": analytical_evaporator(), **(rivals or {})}
        log, stop, validation = (trial.log for trial in evaporator().trials())
        signals = signals or {"connections": EFFECT[:2], "modules": EFFECT, "trainers": EFFECT[:1]}.get(name, ())
    elif name == "solids":
        raise CalandriaError('"solids" runs on the simulator alone. On your own plant, "models" compares the same.')
    if not isinstance(plant, Plant) or log is None or validation is None:
        raise CalandriaError("Give a plant, its training log and a validation log, or none of them for the simulator.")
    require_known(signals, plant.blocks, "the key of a block")
    train, stopping, judged = ([] if logs is None else list(frames(logs).values()) for logs in (log, stop, validation))
    warmup = max(one.graph.warmup for one in (plant, *(rivals or {}).values()))
    setting = Setting(plant, Records(train, stopping, judged, warmup), signals, rivals or {}, seeds_of(seeds), options)
    if not (cases := list(DESIGNS[name].cases(setting))):
        raise StructureError("No net of this plant reads more than one lag, so none has connections to leave out.")
    result = run_cases(name, cases, DESIGNS[name].by, executor, folder)
    if name in ("connections", "modules"):
        least = result.runs.groupby(["recipe", "signal"])["error"].transform("min")
        failed = np.isinf(result.runs["error"]) | (result.runs["error"] > _FAILED * least)
        return replace(result, tables={"runs": result.runs.assign(failed=failed)})
    return result
