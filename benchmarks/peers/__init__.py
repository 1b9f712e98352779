"""Other libraries, each run by a script in an environment of its own."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def environment(name: str, *requirements: str) -> Path:
    """The Python of .venv-NAME at the top of the repository, with `requirements` installed."""
    folder = FOLDER.parent.parent / f".venv-{name}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
    return python
