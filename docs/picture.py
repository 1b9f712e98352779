"""The README's picture, from the demo: python docs/picture.py"""

from dataclasses import replace
from pathlib import Path

from calandria.cli.demo.study import NETS, study
from calandria.cli.report.figures import closed_loops

results = study("water", 0, print)
loops = {
    name: replace(loop, cv={n: loop.cv[n] for n in ("T2", "L3")}, mv={n: loop.mv[n] for n in ("v", "N3")})
    for name, loop in results.loops.items()
}
closed_loops(loops, results.models[NETS].units).savefig(Path(__file__).with_name("demo.png"), dpi=90)
