"""The documented code runs, and the examples do what they say."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from calandria.plants import compare

ROOT = Path(__file__).parent.parent
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if SNIPPET.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch, briefly):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(SNIPPET.findall(page.read_text("utf-8"))), page.name, "exec"), {})


def test_ci_runs_the_readmes_test_command():
    assert (ROOT / ".ci" / "run").read_text().splitlines()[-1] in (ROOT / "README.md").read_text("utf-8").splitlines()


def test_the_industrial_evaporator_is_modelled_and_controlled(data, monkeypatch, briefly):
    monkeypatch.setattr(sys, "argv", ["example", str(data / "daisy" / "evaporator.dat")])
    result = runpy.run_path(str(ROOT / "examples" / "industrial_evaporator.py"))
    assert result["horizons"].loc[100, "state space"] < 0.5 * result["horizons"].loc[100, "hold last value"]
    assert compare(result["models"], result["second"], warmup=50).score["state space"] < 0.5
    assert set(result["loop"].steps["status"]) == {"ok"}
    assert abs(result["error"][-40:].mean()) < 0.03
