import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
from calandria.cli.commands.control import demo
from calandria.cli.report.page import Table, render


def calandria(*arguments, folder, python=()):
    # An empty PATH, so no C compiler.
    environment = os.environ | {"PATH": "", "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, *python, "-m", "calandria.cli", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_demo_writes_a_whole_report(tmp_path, monkeypatch, briefly):
    monkeypatch.setenv("PATH", "")
    demo(tmp_path / "study")
    assert sorted(path.name for path in (tmp_path / "study").iterdir()) == ["report.html", "results.json"]
    page = (tmp_path / "study" / "report.html").read_text("utf-8")
    assert page.count('<img src="data:image/svg+xml') == 9
    assert not re.search(r'(src|href)="(?!data:|#)', page)

    results = json.loads((tmp_path / "study" / "results.json").read_text(), parse_constant=pytest.fail)
    error = results["scaled_mse"]
    assert error["nets, same-row reads"] < error["nets"] < 0.5 * error["least-squares ARX"]
    assert error["analytical, calibrated"] < 0.5 * error["analytical, as designed"] < error["hold last value"]
    wide = results["wide_range_milk"]["scaled_mse"]
    assert wide["discovered"] < 0.5 * wide["best linear"]
    assert len(results["horizon_rmse"]["nets"]["T2"]) == 100
    assert all(swap["scaled_mse"] < error["least-squares ARX"] for swap in results["swaps"].values())
    for loop in results["closed_loop"].values():
        assert loop["steps not converged"] == loop["samples outside a limit"] == 0
        assert loop["RMSE of T2 (°C)"] < 0.5


def test_help_imports_neither_jax_nor_casadi(tmp_path):
    run = calandria("--help", folder=tmp_path, python=["-X", "importtime"])
    assert "demo" in run.stdout
    assert "typer" in run.stderr
    assert not re.search(r"\| +(jax|casadi|pandas)\b", run.stderr)


def test_a_folder_that_cannot_be_made_is_a_plain_error(tmp_path):
    (tmp_path / "taken").write_text("mine")
    run = calandria("demo", "--out", "taken", folder=tmp_path)
    assert (run.returncode, (tmp_path / "taken").read_text()) == (1, "mine")
    assert "taken" in run.stderr
    assert "Traceback" not in run.stderr


def test_text_in_a_page_stays_text():
    page = render("<b>", ["<b>"], {"<b>": [Table(pd.DataFrame({"<b>": ["<b>"]}, ["<b>"]), "<b>")]})
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
