"""Numbers, names and tables as people read them, in a terminal or on a page."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def number(value: object) -> str:
    """Three significant figures for a float, with no exponent in the usual range."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    if 99.95 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value else "0"


def exact(table: pd.DataFrame) -> pd.DataFrame:
    """For readings and settings, in which the fourth and fifth figures matter."""
    return table.map(lambda value: f"{value:.5g}" if isinstance(value, float) and value == value else value)


def labelled(signal: str, units: Mapping[str, str]) -> str:
    return f"{signal} ({units[signal]})" if units.get(signal) else signal


def in_units(table: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
    return table.rename(index=lambda signal: labelled(signal, units))


def table_text(table: pd.DataFrame) -> str:
    return table.map(number).rename(columns=lambda name: f" {name}").to_string()
