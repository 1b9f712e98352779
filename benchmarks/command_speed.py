"""Each command in a new process, with nothing cached and then again, on a small project and a larger one.

python benchmarks/command_speed.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from calandria.plants.reference import evaporator
from fresh import timed

LINES = [
    "inspect train.csv",
    "fit",
    "predict plant.cal validation.csv --out predicted.csv --force",
    "horizons plant.toml",
    "explain --restarts 1",
    "loop",
    "run plant.toml validation.csv --out advice.csv --force",
]


def seconds(folder: Path, cache: str, *words: str) -> float:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / cache)}
    return timed(
        subprocess.run, [sys.executable, *words], cwd=folder, env=environment, check=True, capture_output=True
    )[0]


def main(words: list[str] | None = None) -> None:
    rows, command = {}, ["-m", "calandria.cli"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        typer, helping = (seconds(folder, "", *line) for line in (["-c", "import typer"], [*command, "--help"]))
        print(f"import typer: {typer:.2f} s; --help: {helping:.2f} s")
        for project in ("quadruple-tank", "evaporator"):
            seconds(folder, "trial", *command, "trial", project, "--out", ".", "--force")
            if project == "evaporator":  # ten times as long
                evaporator().trial(1200).log.rename_axis("time").to_csv(folder / "train.csv")
            for i, line in enumerate(LINES):
                for state in ("cold", "warm"):
                    rows.setdefault(line.split()[0], {})[project, state] = seconds(
                        folder, f"{project}{i}", *command, *line.split()
                    )
        print(pd.DataFrame(rows).T.round(1))
        print("demo, cold and warm:", *(f"{seconds(folder, 'demo', *command, 'demo'):.0f} s" for _ in range(2)))


if __name__ == "__main__":
    main()
