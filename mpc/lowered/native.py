"""A CasADi function as machine code, from CasADi's own C."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import casadi
import platformdirs

from ...subnets import CalandriaError

_SUFFIX = ".dll" if os.name == "nt" else ".so"


def native(function: casadi.Function) -> casadi.Function:
    """`function`, compiled. The library is kept in the user's cache folder, and built again if it is damaged."""
    generator = casadi.CodeGenerator("step.c")
    generator.add(function)
    source, folder = generator.dump(), platformdirs.user_cache_path("calandria")
    prefix = _digest(source.encode())
    # A library's name ends in the digest of its bytes. Loading a truncated one could end the process.
    for library in folder.glob(f"{prefix}-*{_SUFFIX}"):
        with contextlib.suppress(OSError, RuntimeError):
            if library.stem == f"{prefix}-{_digest(library.read_bytes())}":
                return casadi.external(function.name(), str(library))
    try:
        return casadi.external(function.name(), str(_build(source, folder, prefix)))
    except (OSError, RuntimeError) as error:
        raise CalandriaError(
            f"The compiled model cannot be stored in {folder} and loaded from there. Empty that folder and allow "
            f"programs in it, or leave out compiled=True. The cause: {str(error)[-300:]}"
        ) from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _build(source: str, folder: Path, prefix: str) -> Path:
    if not (compiler := shutil.which(os.environ.get("CC", "cc")) or shutil.which("gcc")):
        raise CalandriaError("compiled=True needs a C compiler such as gcc, on the PATH or in CC. Or leave it out.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        flags, built = ["-O1", "-shared", "-fPIC", "-x", "c", "-", "-lm"], Path(scratch, f"step{_SUFFIX}")
        done = subprocess.run([compiler, *flags, "-o", built], input=source, text=True, capture_output=True)
        if done.returncode:
            raise CalandriaError(f"{compiler} failed, so leave out compiled=True. It said: {done.stderr[:300]}")
        return built.replace(folder / f"{prefix}-{_digest(built.read_bytes())}{_SUFFIX}")
