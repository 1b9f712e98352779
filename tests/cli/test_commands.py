"""The commands, as an engineer would type them."""

import io
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calandria.cli.project.data import gather
from calandria.cli.project.file import read_project
from calandria.mpc import Controller
from calandria.plants import load, read_log

PROJECT = (Path(__file__).parent.parent / "data" / "plant.toml").read_text()


def test_inspect(run):
    found = run("inspect log.csv --json")
    assert found["sampling"].startswith("400 rows, every 30s")
    assert found["signals"]["y"]["unit"] == "°C"
    assert "states 'RUN', 'CIP'" in run("inspect log.csv")


def test_fit_predict_horizons_swap_and_compare(run, linear_log):
    fitted = run("fit --json")
    assert fitted["held_out"]
    assert fitted["free_run_rmse"]["model"]["y"] < 1e-10 < 0.5 < fitted["free_run_rmse"]["hold last value"]["y"]
    assert Path("plant-report.html").read_text("utf-8").count("<img") == 6

    # The model file alone knows the tag's short name, and needs no outputs.
    linear_log(50, seed=1).rename(columns={"u": "FIC-1.PV"}).to_csv("new.csv", index=False)
    run("predict plant.cal new.csv --out run.csv --plot run.png")
    np.testing.assert_allclose(read_log("run.csv")["y"], linear_log(50, seed=1)["y"])
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    pd.DataFrame({"u": [0.4] * 20, "d": 1.0}).to_csv("inputs.csv", index=False)
    np.testing.assert_allclose(run("predict plant.cal inputs.csv --json")["signals"]["y"], 14.5)

    study = run("horizons plant.toml --up-to 5 --json")["rmse"]
    held = linear_log()["y"].to_numpy()[303:]
    assert study["hold last value"]["y"][4] == pytest.approx(np.sqrt(np.mean((held[5:] - held[:-5]) ** 2)), rel=0.02)
    assert max(study["model"]["y"]) < 1e-10

    swapped = run("swap plant.toml y 'equation=k * (15 + g * u - 1.5 * d - y)' params.k=0.01 params.g=2 --json")
    assert swapped["parameters"]["g"] == pytest.approx(2.5, rel=0.1)
    scores = run("compare plant.toml plant-swapped.cal --json")["scaled_mse"]
    assert scores["plant"] < 1e-20 < scores["plant-swapped"] < 0.1 * scores["hold last value"]
    assert "3 step(s) ahead" in run("compare plant.cal plant-swapped.cal new.csv --steps 3")


def test_loop_says_when_the_plant_is_its_own_model_and_makes_it_wrong(run):
    run("fit")
    result = run("loop --json")
    assert result["own_model"]
    assert list(result["runs"]) == ["own model", "gains -30 %", "gains +30 %", "dead time +1"]
    assert "own model" in Path("plant-loop.html").read_text("utf-8")
    runs = dict(list(pd.read_csv("plant-loop.csv").groupby("run of the loop")))
    origin = load("plant.cal").system.scales["u"].centre
    travel = {name: rows["u (t/h)"].iloc[-1] - origin for name, rows in runs.items()}
    assert travel["gains -30 %"] == pytest.approx(travel["own model"] / 0.7, rel=0.01)
    assert travel["gains +30 %"] == pytest.approx(travel["own model"] / 1.3, rel=0.01)
    first = {name: np.flatnonzero(rows["y (°C)"].diff().abs() > 1e-9)[0] for name, rows in runs.items()}
    assert first["dead time +1"] == first["own model"] + 1

    run("swap plant.toml y kind=arx lags=1 --out other.cal")
    assert not run("loop --plant other.cal --json")["own_model"]


@pytest.fixture
def live(run, monkeypatch):
    run("fit")

    def live(text, options=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return run(f"run plant.toml {options}")

    return live


ROWS = "FIC-1.PV,d,y,y setpoint\n0,0,15,\n0,0.1,15,15.5\n0.2,0.1,15.1,\n"


def test_run_answers_live_rows_as_python_does_however_they_are_typed(live):
    controller = Controller(load("plant.cal"), **read_project(Path("plant.toml")).controller)
    expected = [
        controller.step({"u": u, "d": d, "y": y}, setpoints={"y": setpoint}).inputs["u"]
        for u, d, y, setpoint in [(0, 0, 15, 15), (0, 0.1, 15, 15.5), (0.2, 0.1, 15.1, 15.5)]
    ]
    typed = "\ufefffic-1.pv (t/h); D;Y (°C);y.Setpoint\r\n0;0;15;\r\n\r\n0;0,1;15;15,5\r\n0,2;0,1;15,1;\r\n"
    header, *rows = ROWS.splitlines()
    stamps = ["01.03.2026 23:59:30", "02.03.2026 00:00:00", "02.03.2026 00:00:30"]
    titled = "\n".join(["Export", f"Time,{header}", ",t/h,,°C,°C", *map(",".join, zip(stamps, rows, strict=True))])
    for text in (ROWS, typed, titled):
        np.testing.assert_allclose(pd.read_csv(io.StringIO(live(text)))["u"], expected, atol=1e-9)
    assert live('{"u": 0, "d": 0, "y": 15, "y setpoint": 16}\n', "--json")["u"] > 0.1

    # Stopped after two rows and started again, it goes on as if it had not been.
    header, *rows = ROWS.splitlines(keepends=True)
    live(header + rows[0] + rows[1], "--state plant.state")
    assert pd.read_csv(io.StringIO(live(header + rows[2], "--state plant.state")))["u"][0] == pytest.approx(expected[2])


def test_a_resumed_run_waits_out_the_samples_that_it_missed(live):
    header, first, later = "time,u,d,y\n", "0,0,0,15\n30,0.5,0,15\n", "600,0.5,0,16.2\n"
    unbroken = live(header + first + later).splitlines()[-1]
    live(header + first, "--state plant.state")
    assert live(header + later, "--state plant.state").splitlines()[-1] == unbroken
    os.utime("plant.state", (0, 0))
    assert "starts again" in live("u,d,y\n0,0,15\n", "--state plant.state")
    assert "Cannot write" in live(header + first, "--state plant.toml/state").splitlines()[-1]


def test_a_state_space_block_with_several_outputs_is_swapped_both_ways(run, nonlinear_log, briefly):
    nonlinear_log(200).to_csv("log.csv", index=False)
    block = '[data]\nfiles = "log.csv"\n[blocks.both]\noutputs = ["a", "b"]\nreads = ["u"]\nkind = '
    for old, new in [('"StateSpace"\nrefine = false', "kind=ARX"), ('"ARX"', "kind=StateSpace refine=false")]:
        Path("plant.toml").write_text(block + old)
        run("fit")
        run(f"swap plant.toml b {new} --force")
        assert type(load("plant-swapped.cal").plant.blocks["a", "b"]).__name__ in new


def test_no_line_stops_a_live_run(live):
    lines = [
        "time,u,d,y,u high,u manual",
        "0,0,0,15,,",
        "30,0,0,Bad,,",
        "60,0,0",
        "90,0,0,15,-5,",
        "95,0,0,15,,",
        "210,0.5,0,16,,yes",
    ]
    answers = pd.read_csv(io.StringIO(live("\n".join(lines))))
    assert answers["status"].tolist() == ["ok", "bad sensor", "bad row, bad sensor", "bad setting", "too early", "ok"]
    assert answers["writes"].fillna("").tolist() == ["u"] * 4 + [""] * 2
    assert answers["u"].tolist() == pytest.approx([0] * 5 + [0.5], abs=1e-6)


def test_a_switch_to_manual_is_never_lost_and_a_misspelt_setting_is_named(live):
    text = "time,u,d,y,u manual,y setpont\n0,0,0,16,,\n2,0,0,16,yes,17\n30,-0.3,0,16,,\n"
    answers = pd.read_csv(io.StringIO(live(text)))
    assert (answers["status"][1], answers["u"][2]) == ("bad setting, too early", -0.3)
    assert "Did you mean 'setpoint'" in answers["notes"][1]


def test_run_advises_along_a_log(run):
    run("fit")
    run("run plant.toml log.csv --out advice.csv")
    advice, log = read_log("advice.csv"), read_log("log.csv")
    assert advice.index.equals(log.index[log["Mode"] == "RUN"])
    assert advice["u"].between(-1, 1).all()
    np.testing.assert_allclose(advice["estimate of y"][:100], log["y"][:100], atol=1e-6)
    assert (advice["u"] - log["FIC-1.PV"].shift()).corr(log["y"]) < -0.5


@pytest.mark.slow
@pytest.mark.parametrize("plant", ["newell-lee", "quadruple-tank"])
def test_a_reference_plants_project_is_ready(run, plant, briefly):
    run(f"trial {plant} --out ready")
    fitted = run("fit ready/plant.toml --json")
    assert fitted["parameters"].get("UA2", 6.84) == pytest.approx(6.84, rel=0.01)
    assert fitted["scaled_mse"]["model"] < 0.05
    assert run("loop ready/plant.toml --json")["runs"][plant]["steps not converged"] == 0


def test_init_writes_a_project_that_fits_and_loops_with_hostile_tags_as_text(run, nonlinear_log):
    nonlinear_log(700).set_axis(["=1+1", "<b>", 'a "$b$ 温度'], axis=1).to_csv("odd.csv", index=False)
    run("""init --inputs =1+1 --outputs '<B>' 'a "$b$ 温度' odd.csv --kinds dense --out work/odd.toml""")
    assert run("fit work/odd.toml --json")["scaled_mse"]["model"] < 0.05
    assert all(one["steps not converged"] == 0 for one in run("loop work/odd.toml --json")["runs"].values())
    for page in ("report", "loop"):
        assert "<b>" not in Path(f"work/odd-{page}.html").read_text("utf-8")
    assert Path("work/odd-loop.csv").read_text("utf-8").startswith("time (s),'=1+1,<b>,")
    assert run("predict work/odd.cal odd.csv").startswith("row,'=1+1,<b>,")


def test_a_log_of_a_pi_loop_is_refused_for_control_until_a_test_or_a_statement_supplies_the_gain(run, pi_log):
    pi_log(steps=False).to_csv("loop.csv", index=False)
    found = run("init loop.csv --inputs u --outputs y --loops U=sp --kinds ARX --force --json")
    assert "Not identified: the gain from 'u' to 'y'" in found["notes"][0]
    assert run("fit --json")["gains"][0]["gain"] is None
    assert "not identified" in Path("plant-report.html").read_text("utf-8")
    assert "the gain from 'u' to 'y'" in run("loop", code=1)

    assert "Leave the loop of 'u' closed" in run("plan")
    pi_log(seed=1, setpoints=read_log("plant-plan.csv")["sp"].to_numpy()).to_csv("test.csv", index=False)
    project = Path("plant.toml").read_text("utf-8")
    Path("plant.toml").write_text(project.replace("loop.csv", "test.csv"), "utf-8")
    assert run("fit --json")["gains"][0]["gain"] == pytest.approx(2, rel=0.2)

    Path("plant.toml").write_text(project.replace("# y.u = [low, high]", "y.u = [1, 3]"), "utf-8")
    assert "have changed since" in run("loop", code=1)
    [gain] = run("fit --json")["gains"]
    assert (gain["status"], gain["gain"]) == ("stated", pytest.approx(2, rel=0.01))
    assert run("loop --json")["runs"]["own model"]["steps not converged"] == 0


def test_trial_writes_logs_that_read_back_and_a_project(run, water):
    run("trial evaporator --out trial --seed 3")
    data = gather(read_project(Path("trial/plant.toml")))
    for records, trial in zip((data.train, data.stop, data.validation), water.trials(seed=3), strict=True):
        np.testing.assert_allclose(records[0][list(trial.log)], trial.log)
    assert data.train[0].attrs["units"]["Q0"] == "L/h"
    assert "exists already" in run("trial evaporator --out trial", code=1)


def test_runs_have_their_own_constants_and_initial_values(run):
    time = np.arange(30.0)
    for name, start, level in (("a", 0, 2), ("b", 5, 1), ("c", -1, 4)):
        pd.DataFrame({"Time (min)": time, "y": 3 * (level + (start - level) * np.exp(-0.2 * time))}).to_csv(
            f"{name}.csv", index=False
        )
    Path("plant.toml").write_text(
        """
        [data]
        runs = [
            { files = "a.csv", constants = { level = 2 }, initial = { x = 0 } },
            { files = "b.csv", constants = { level = 1 }, initial = { x = 5 } },
            { files = "c.csv", constants = { level = 4 }, initial = { x = -1 }, use = "validation" },
        ]
        [blocks]
        x = { equation = "k * (level - x)", params = { k = 0.5 } }
        y = { equation = "3 * x", algebraic = true }
        """
    )
    fitted = run("fit --json")
    assert fitted["parameters"]["k"] == pytest.approx(0.2, rel=1e-4)
    assert fitted["free_run_rmse"]["model"]["y"] < 1e-3
    assert load("plant.cal").measured == ["y"]


def test_the_fit_never_sees_the_validation_rows(run):
    data = gather(read_project(Path("plant.toml")))
    assert max(record.index[-1] for record in data.train) < data.validation[0].index[0]
    assert (sum(map(len, data.train)), len(data.validation[0])) == (292, 98)


@pytest.mark.parametrize(
    "saved",
    [
        PROJECT.replace("\n", "\r\n").encode("utf-8-sig"),
        PROJECT.encode("utf-16"),
        (PROJECT + "# in °C\n").encode("cp1252"),
        PROJECT.replace("[data]", "[Data]")
        .replace("kind", "Kind")
        .replace("ARX", "arx")
        .replace("low", "LOW")
        .encode(),
        PROJECT.replace("feedback = 1", 'feedback = "1"').replace("steps = 80", "steps = 80.0").encode(),
    ],
    ids=["bom and crlf", "utf-16", "cp1252", "letter case", "number spellings"],
)
def test_a_project_as_people_save_it(run, saved):
    clean = read_project(Path("plant.toml"))
    Path("plant.toml").write_bytes(saved)
    assert read_project(Path("plant.toml")) == clean


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("feedback", "feedbak", r"\[blocks.y\]. Did you mean 'feedback'"),
        ("[signals]", "[signal]", "Did you mean 'signals'"),
        ('"ARX"', '"ARMAX"', "Did you mean 'arx'"),
        ("FIC-1.PV", "FIC-2.PV", "Did you mean 'FIC-1.PV'"),
        ("d = [2]", "D = [2]", "Did you mean 'd'"),
        ("[blocks.y]", "[blocks.yy]", "Did you mean 'y'"),
        ("[mv.u]", "[mv.FIC-1.PV]", r'\[mv."FIC-1.PV"\]'),
        ("low = -1", 'low = "a bit"', "low = 'a bit' will not do"),
        ("low = -1", "low = true", "low = True will not do"),
        ("low = -1", "low = 2", r"\[mv.u\]: low=2.0 is above"),
        ("low = -1", "low = -1,5", "line 14.*decimal point"),
        ('"log.csv"', "“log.csv”", "straight quotation marks"),
        ('"log.csv"', '"logs.csv"', "logs.csv: There is no such file"),
        ('files = "log.csv"', "", "Name the logs"),
        ("[signals]", '[gains]\ny.u = "up"\n[signals]', "State the gain from 'u' to 'y' as"),
        ("[signals]", '[gains]\ny.v = "+"\n[signals]', "'v' is not an input that a fit links to 'y'"),
        ("[signals]", '[loops]\nu = "SP"\n[signals]', "'SP'"),
        ("reads = { u = 1, d = [2] }", "", "needs the key 'reads'"),
    ],
)
def test_a_mistake_in_the_project_is_named_and_harms_nothing(run, old, new, words):
    Path("plant.cal").write_text("earlier")
    Path("plant.toml").write_text(PROJECT.replace(old, new), "utf-8")
    assert re.search(words, run("fit", code=1))
    assert Path("plant.cal").read_text() == "earlier"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("inspect nothing.csv", "no such file"),
        ("inspect log.csv --read dayfrist=true", "Did you mean 'dayfirst'"),
        ("init log.csv --inputs d --outputs y", "exists already"),
        ("init log.csv --inputs FIC-1 --outputs y --out new.toml", "Did you mean 'FIC-1.PV'"),
        ("init log.csv --inputs y --outputs y --out new.toml", "both an input and an output"),
        ("init log.csv --inputs d --outputs Mode --out new.toml", "Nothing can be learned from 'Mode'"),
        ("fit log.csv", "not valid TOML"),
        ("loop", "Run: calandria fit"),
        ("predict log.csv log.csv", "not a model file"),
        ("predict plant.cal log.csv --out log.csv", "exists already"),
        ("trial evaporater", "Did you mean 'evaporator'"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(run, line, words):
    assert words in run(line, code=1)


def test_a_model_that_is_out_of_date_is_not_used(run):
    run("fit")
    Path("plant.toml").write_text(PROJECT.replace("feedback = 1", "feedback = 2"))
    assert "have changed since" in run("loop", code=1)
