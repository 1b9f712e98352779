"""A folder with a log and a project, and a way to type commands in it."""

from pathlib import Path

import pandas as pd
import pytest

PROJECT = (Path(__file__).parent.parent / "data" / "plant.toml").read_text()


@pytest.fixture
def run(tmp_path, command, linear_log):
    """Run a command line in a folder that holds a log and a project."""
    log = linear_log().set_axis(pd.date_range("2026-05-20", periods=400, freq="30s", name="Time"))
    log = log.rename(columns={"u": "FIC-1.PV (t/h)", "y": "y (°C)"}).assign(Mode="RUN")
    log.iloc[100:110, 2:] = 0, "CIP"
    log.to_csv(tmp_path / "log.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S", encoding="cp1252")
    (tmp_path / "plant.toml").write_text(PROJECT)
    return command
