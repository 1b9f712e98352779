"""A report as one HTML file that needs nothing else. Every text in it is escaped."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from ...plants.files import write
from .text import number


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    caption: str
    least: Literal["row"] | None = None
    """Mark the least value of each row."""

    @property
    def rows(self) -> list[tuple[object, list[tuple[str, bool]]]]:
        return [
            (name, [(number(value), bool(self.least and value == min(values))) for value in values])
            for name, *values in self.frame.itertuples()
        ]


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str

    @property
    def source(self) -> str:
        buffer = io.BytesIO()
        # The browser draws the text, so it also has the letters that Matplotlib's font lacks.
        with matplotlib.rc_context({"svg.hashsalt": "calandria", "svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


Part = str | list[str] | Table | Plot


def write_page(path: Path, title: str, lead: Sequence[Part], sections: Mapping[str, Sequence[Part]]) -> Path:
    return write(path, render(title, lead, sections))


def render(title: str, lead: Sequence[Part], sections: Mapping[str, Sequence[Part]]) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return environment.get_template("page.html").render(
        title=title, lead=lead, sections=sections, version=version("calandria")
    )
