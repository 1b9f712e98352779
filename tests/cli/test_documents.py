"""The documented code runs, and the examples do what they say."""

import io
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from calandria.cli.project.file import read_project
from calandria.plants import compare

ROOT = Path(__file__).parents[2]
SNIPPET = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
INSTALLED = "python3 -m venv .venv && .venv/bin/pip install -q "


@pytest.fixture
def follow(command, monkeypatch, briefly):
    """Type a page's snippets in their order. Returns its Python names, and what each command printed."""

    def follow(page):
        names, printed = {}, {}
        for language, file, text in SNIPPET.findall(PAGES[page].read_text("utf-8")):
            if file:
                Path(file).write_text(text, "utf-8")
                assert language != "toml" or read_project(Path(file)).plant.outputs
            elif language == "python":
                exec(compile(text, page, "exec"), names)
            else:
                assert language == "sh"
                for line in [line for line in text.splitlines() if not line.startswith(INSTALLED)]:
                    words, _, source = line.split("  #")[0].removeprefix("calandria ").partition(" < ")
                    rows = Path(source).read_bytes() if source else b""
                    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(rows)))
                    printed[words] = command(words + " --seeds 1 --workers 1" * words.startswith("study"))
        return names, printed

    return follow


@pytest.mark.parametrize("page", [n for n, p in PAGES.items() if "```" in p.read_text("utf-8") and n != "tutorial.md"])
def test_snippets_run(page, follow):
    assert any(follow(page))


@pytest.mark.slow
def test_the_tutorials_three_jobs_beat_holding_the_last_value(follow, command, data):
    shutil.copytree(data / "exports", ".", dirs_exist_ok=True)
    names, printed = follow("tutorial.md")
    control = command("compare plant.toml --json")["scaled_mse"]
    assert control["plant"] < 0.2 * control["hold last value"]
    assert re.search(r"steps not converged +0 +0 +0 +0\n", printed["loop plant.toml"])
    assert names["rmse"]["sensor"] < 0.6 * names["rmse"]["lab"]
    assert (names["estimates"]["status"] == "ok").mean() > 0.9
    ahead = command("horizons ammonia.toml --json")["rmse"]
    assert np.less(ahead["model"]["NH4_efflPST"], ahead["hold last value"]["NH4_efflPST"])[9:].all()
    assert names["forecast"].between(names["low"]["NH4_efflPST"], names["high"]["NH4_efflPST"]).all()


def test_the_readmes_commands_are_those_that_are_checked():
    demo, tests = (line for line in PAGES["README.md"].read_text("utf-8").splitlines() if line.startswith(INSTALLED))
    assert demo.endswith("calandria demo")
    assert tests == (ROOT / ".ci" / "run").read_text().splitlines()[-1]


def test_a_block_kind_of_your_own_takes_under_40_lines():
    [(_, _, text)] = SNIPPET.findall(PAGES["architecture.md"].read_text("utf-8"))
    assert len(text.splitlines()) < 40


def test_links_lead_somewhere():
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], page.name


def test_the_industrial_evaporator_is_modelled_and_controlled(data, monkeypatch, briefly):
    monkeypatch.setattr(sys, "argv", ["example", str(data / "daisy" / "evaporator.dat")])
    result = runpy.run_path(str(ROOT / "examples" / "industrial_evaporator.py"))
    assert result["horizons"].loc[100, "state space"] < 0.5 * result["horizons"].loc[100, "hold last value"]
    assert compare(result["models"], result["second"], warmup=50).score["state space"] < 0.5
    assert set(result["loop"].steps["status"]) == {"ok"}
    assert abs(result["error"][-40:].mean()) < 0.03
