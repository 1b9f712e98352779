"""The last commit, installed from a wheel and from a git URL, runs the demo outside the checkout with no compiler.

python benchmarks/install.py PYTHON [PYTHON ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fresh import timed

URL = f"git+{Path(__file__).resolve().parent.parent.as_uri()}"


def demo(base: str, source: str, folder: Path) -> str:
    subprocess.run([base, "-m", "venv", folder], check=True)
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([scripts / "python", "-m", "pip", "install", "-q", "--only-binary=:all:", source], check=True)
    bare = os.environ | {"PATH": "", "JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    options = {"cwd": folder, "env": bare, "check": True, "capture_output": True, "text": True}
    seconds, _ = timed(subprocess.run, [scripts / "calandria", "demo"], **options)
    assert "<img" in (folder / "calandria-demo" / "report.html").read_text("utf-8")
    versions = "import sys, jax; print('Python', sys.version.split()[0], 'with JAX', jax.__version__)"
    return f"{subprocess.run([scripts / 'python', '-c', versions], **options).stdout.strip()}: {seconds:.0f} s"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as wheels:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, URL], check=True)
        for base in sys.argv[1:] or [sys.executable]:
            for label, source in (("wheel", str(*Path(wheels).iterdir())), ("git URL", URL)):
                with tempfile.TemporaryDirectory() as name:
                    print(f"From the {label}, {demo(base, source, Path(name))}", flush=True)
