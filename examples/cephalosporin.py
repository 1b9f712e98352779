"""A hybrid model of a simulated cephalosporin C fed batch, beside its rivals, and then in control of the feed.

python examples/cephalosporin.py [FOLDER]
"""

from dataclasses import replace

from calandria.plants import Plant
from calandria.plants.reference.bioprocess import cephalosporin
from calandria.subnets import Dense, Physics

hybrid, ASSAYED = cephalosporin.hybrid(), ("Cx", "Cs", "Cp")
TOTALS = {"hours": "cumulative(1)", "CO2 so far": "cumulative(CO2 - 0.04)", "fed": "cumulative(feed)"}

# The simulator's own equations and starting values, but for one lag phase that has to serve every run.
kinetics = {name: cephalosporin.simulator().plant.blocks[name] for name in ("mu", "mu_p", "uptake", *ASSAYED, "V", "E")}
lag = Physics("1 / (1 + exp(-0.2 * (hours - lag)))", params={"lag": 10}, algebraic=True)
PLANTS = {
    "hybrid": hybrid,
    "fixed-lag kinetics": Plant(kinetics | {"a": lag}, dt=hybrid.dt, time_unit="h", signals=TOTALS),
    "recurrent net": replace(hybrid, blocks={ASSAYED: Dense(["CO2", "O2", "feed"], lags=1, hidden=4)}),
    "static net": replace(hybrid, blocks={ASSAYED: Dense(["CO2", "O2", *TOTALS], lags=0, hidden=4)}, signals=TOTALS),
}
