"""Hybrid models, kinetic constants and importance: on the real yeast runs and table, and over seeds on the simulators.

python benchmarks/bioprocess.py [--data FOLDER] [yeast cephalosporin phenol coverage ranking pharma]

It needs scikit-learn, for PLS.
"""

import argparse
import runpy
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from calandria.cli.project.data import gather
from calandria.cli.project.file import read_project
from calandria.mpc import SoftSensor
from calandria.plants import Plant, compare, cross_validate, explain, read_log
from calandria.plants.reference.bioprocess import phenol, purification
from calandria.subnets import Dense
from sklearn.cross_decomposition import PLSRegression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

EXAMPLES = Path(__file__).parent.parent / "examples"


def pls(x: pd.DataFrame, y: pd.Series, groups: np.ndarray | None = None) -> GridSearchCV:
    """With its components chosen inside the training rows."""
    folds = KFold(5, shuffle=True, random_state=0) if groups is None else LeaveOneGroupOut()
    grid = {"plsregression__n_components": range(1, min(x.shape[1], 10) + 1)}
    search = GridSearchCV(
        make_pipeline(SimpleImputer(), PLSRegression()), grid, cv=folds, scoring="neg_mean_squared_error"
    )
    return search.fit(x, y, groups=groups)


def yeast_runs(data: Path) -> tuple[dict[str, Plant], dict[str, pd.DataFrame]]:
    """The hybrid with its rivals, and the five runs."""
    project = read_project(EXAMPLES / "yeast.toml")
    project = replace(
        project, runs=[run | {"folder": str(data.resolve() / "yeast" / run["name"])} for run in project.runs]
    )
    plants = {"hybrid": project.plant, **project.rivals}
    return plants, {name: run for name, [run] in gather(project, list(plants.values())).runs.items()}


def yeast(data: Path) -> None:
    plants, runs = yeast_runs(data)
    result = cross_validate(plants, runs)

    rows = pd.concat({n: run.assign(first=run["cX"].iloc[0], fed=run["feed"].cumsum())[1:] for n, run in runs.items()})
    rows = rows.dropna(subset="cX")
    x, names, errors = rows[["base_total", "CO2_total", "fed", "hours", "first"]], rows.index.get_level_values(0), {}
    for name in runs:
        fitted = pls(x[names != name], rows["cX"][names != name], names[names != name].to_numpy())
        errors[name] = fitted.predict(x.loc[name]) - rows.loc[name, "cX"]
    errors["pooled"] = pd.concat(errors)
    print(
        result.by_fold.loc["cX"].assign(PLS=pd.Series({n: (e**2).mean() ** 0.5 for n, e in errors.items()})), len(rows)
    )

    # On line, each assay is known one sample after it was predicted.
    misses, alarms = {}, {}
    for (name, model), adaptation in product(result.models["hybrid"].items(), (0, 1)):
        sensor, assays, steps = SoftSensor(model, adaptation=adaptation), runs[name][["cX", "carbon"]], []
        for i, row in enumerate(runs[name].to_dict("records")):
            late = {k: (v, "5min") for k, v in assays.iloc[i - 1].dropna().items() if i > 1}
            steps.append(sensor.step({k: v for k, v in row.items() if not i or k not in assays}, late=late).as_row())
        table = pd.DataFrame(steps, assays.index)
        misses.setdefault(f"adaptation={adaptation}", []).append((table["cX"] - assays["cX"])[1:])
        alarms[name] = {"share of samples in alarm": table["status"].str.contains("abnormal").mean()}
        alarms[name] |= model.estimates().loc["in_cells", ["value", "low", "high"]].to_dict()
    print({name: (pd.concat(own) ** 2).mean() ** 0.5 for name, own in misses.items()}, pd.DataFrame(alarms).T, sep="\n")

    # Which of the two hybrids would the four training runs of each fold have chosen?
    inner = {name: dict.fromkeys(runs, 0.0) for name in ("hybrid", "growth rate alone")}
    for name, sums in inner.items():
        for pair in combinations(runs, 2):
            model = plants[name].fit([run for other, run in runs.items() if other not in pair])
            for outer, judged in (pair, pair[::-1]):
                rmse = compare({name: model}, runs[judged], warmup=1).rmse.loc["cX", name]
                sums[outer] += rmse**2 * (runs[judged]["cX"].count() - 1) / (names != outer).sum()
    print("RMSE inside the training runs of each fold", pd.DataFrame(inner) ** 0.5, sep="\n")


def cephalosporin(data: Path) -> None:
    example = runpy.run_path(str(EXAMPLES / "cephalosporin.py"))
    errors = pd.concat({seed: example["validated"](seed)[2] for seed in range(5)})
    print("Median of five seeds", errors.groupby(level=1, sort=False).median(), sep="\n")


def phenol_net(data: Path) -> None:
    example, scores = runpy.run_path(str(EXAMPLES / "phenol.py")), {}
    for seed in range(20):
        logs = [run.log for run in phenol.runs(seed=seed)]
        fits = {kind: example["net"](logs, seed, is_bounded=kind == "bounded") for kind in ("bounded", "plain")}
        scores[seed] = {kind: example["r_squared"](m, parts["20 % beyond"]) for kind, (m, parts) in fits.items()}
    table = pd.DataFrame(scores).T
    print("R² beyond the range", table.describe().round(4), "At least 0.984:", (table >= 0.984).sum(), sep="\n")


def coverage(data: Path) -> None:
    """With the starts known from the recipe, and with a noisy first assay in their place."""
    true = pd.Series(phenol.TRUE)
    for is_noisy in (False, True):
        tables = []
        for seed in range(200):
            logs, rng = (
                [run.log for run in phenol.runs(seed=seed)][: -len(phenol.CHROMIUM)],
                np.random.default_rng(seed),
            )
            for log in logs * is_noisy:
                log.iloc[0] += rng.normal(size=3) * list(phenol.ASSAYS.values())
            tables.append(phenol.haldane().fit(logs).estimates().assign(true=true))
        table = pd.concat(tables).eval(
            "error = abs(value / true - 1)\ncovered = low <= true <= high\nnear = error < 0.05"
        )
        table["identified"] = table["status"] == "identified"
        summary = table.groupby(level=0, sort=False).agg(
            {"error": "median", **dict.fromkeys(["near", "covered", "identified"], "mean")}
        )
        print("Noisy starts" if is_noisy else "Known starts", summary.round(3), sep="\n", flush=True)


def ranking(data: Path) -> None:
    effects = pd.Series(purification.EFFECTS)
    plant, right = Plant({"yield": Dense(list(effects.index), lags=0, hidden=11)}), []
    for seed in range(10):
        table = explain(plant, purification.table(seed=seed)).by_signal.loc["yield", ["shuffled", "weight"]]
        right.append({k: set(table[k].abs().nlargest(5).index) == set(effects.abs().nlargest(5).index) for k in table})
    print("Tables of ten in which the five dominant inputs rank first", pd.DataFrame(right).sum(), sep="\n")


def pharma(data: Path) -> None:
    table, rows = read_log(data / "tables" / "pharma-yield.csv"), {}
    inputs = list(table.columns.drop("Yield"))
    for seed in range(5):
        result = cross_validate(Plant({"Yield": Dense(inputs, lags=0)}), table, seed=seed)
        rival = [pls(a[inputs], a["Yield"]).predict(b[inputs]) - b["Yield"] for [a], [b] in result.folds.values()]
        clipped = [
            pls(a[inputs], a["Yield"]).predict(b[inputs].clip(2 * a.min() - a.max(), 2 * a.max() - a.min(), axis=1))
            - b["Yield"]
            for [a], [b] in result.folds.values()
        ]
        errors = pd.DataFrame(
            {
                "net": (result.predictions["model"] - result.readings)["Yield"].droplevel(0),
                "PLS": pd.concat(rival),
                "PLS, clipped alike": pd.concat(clipped),
            }
        )
        rows[seed] = pd.concat({"RMSE": (errors**2).mean() ** 0.5, "median error": errors.abs().median()})
    print(pd.DataFrame(rows).T.round(3))


STUDIES = {
    "yeast": yeast,
    "cephalosporin": cephalosporin,
    "phenol": phenol_net,
    "coverage": coverage,
    "ranking": ranking,
    "pharma": pharma,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    pd.set_option("display.width", 160, "display.max_columns", 20)
    for study in arguments.studies:
        STUDIES[study](arguments.data)
