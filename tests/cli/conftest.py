"""A folder with a log and a project, and a way to type commands in it."""

import json
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest
from calandria.cli import main

PROJECT = (Path(__file__).parent.parent / "data" / "plant.toml").read_text()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, linear_log):
    """Run a command line in a folder that holds a log and a project. A traceback fails the test."""
    log = linear_log().set_axis(pd.date_range("2026-05-20", periods=400, freq="30s", name="Time"))
    log = log.rename(columns={"u": "FIC-1.PV (t/h)", "y": "y (°C)"}).assign(Mode="RUN")
    log.iloc[100:110, 2:] = 0, "CIP"
    log.to_csv(tmp_path / "log.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S", encoding="cp1252")
    (tmp_path / "plant.toml").write_text(PROJECT)
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", shlex.split(f"calandria {line}"))
        with pytest.raises(SystemExit) as exit:
            main.main()
        printed = capsys.readouterr()
        assert exit.value.code == code, printed.err
        return printed.err if code else json.loads(printed.out) if "--json" in line else printed.out

    return run
