"""Other libraries, each run by a script in an environment of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def environment(name: str, *requirements: str, base: str = sys.executable) -> Path:
    """The Python of .venv-NAME at the top of the repository, with `requirements` installed."""
    folder = FOLDER.parent.parent / f".venv-{name}"
    python, stamp = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), folder / "requirements.txt"
    if not python.exists():
        subprocess.run([shutil.which(base) or base, "-m", "venv", folder], check=True)
    if not stamp.exists() or stamp.read_text().split() != list(requirements):
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        stamp.write_text("\n".join(requirements))
    return python


def ask(python: Path | str, script: str, job: Any, **variables: str) -> Any:
    """Run a script in a new process and an empty folder. It answers in the JSON file from which it reads its job."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exchange.json")
        path.write_text(json.dumps(job, default=lambda value: value.tolist()))
        clean = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")} | variables
        subprocess.run([python, FOLDER / script, path], check=True, cwd=folder, env=clean, stdout=subprocess.DEVNULL)
        return json.loads(path.read_text())
