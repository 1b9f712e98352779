"""Which of eleven inputs decide a purification's yield, from an 11-11-1 net on 204 generated batches.

python examples/purification.py [REPORT.html]
"""

import sys
from pathlib import Path

import pandas as pd
from calandria.cli.report import judging
from calandria.cli.report.page import Table, write_page
from calandria.plants import Plant, explain
from calandria.plants.reference.bioprocess import purification
from calandria.subnets import Dense

PLANT = Plant({"yield": Dense(list(purification.EFFECTS), lags=0, hidden=11)})

if __name__ == "__main__":
    result = explain(PLANT, purification.table())
    ranking = result.by_signal.loc["yield", ["shuffled", "weight"]].assign(true=pd.Series(purification.EFFECTS))
    sections = {
        "Importance": [*judging.importance(result), Table(ranking, "Beside the true effects of a standard deviation.")],
        "Cross-validation": judging.cross_validation(result.cross_validation, {}, is_table=True),
    }
    lead = ["The table is generated.", *judging.standings(result.cross_validation)]
    print(ranking, *lead, sep="\n")
    print("Wrote", write_page(Path([*sys.argv, "purification.html"][1]), "Purification", lead, sections))
