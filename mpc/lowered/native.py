"""A CasADi function as machine code, from CasADi's own C."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import casadi
import platformdirs

from ...subnets import CalandriaError


def native(function: casadi.Function) -> casadi.Function:
    """It is compiled once, and kept in the user's cache folder."""
    generator = casadi.CodeGenerator("step.c")
    generator.add(function)
    source, folder = generator.dump(), platformdirs.user_cache_path("calandria", ensure_exists=True)
    library = folder / f"{hashlib.sha256(source.encode()).hexdigest()[:32]}{'.dll' if os.name == 'nt' else '.so'}"
    if not library.exists():
        if not (compiler := shutil.which(os.environ.get("CC", "cc")) or shutil.which("gcc")):
            raise CalandriaError("compiled=True needs a C compiler such as gcc, on the PATH or in CC. Or leave it out.")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            flags, built = ["-O1", "-shared", "-fPIC", "-x", "c", "-", "-lm"], Path(scratch, library.name)
            done = subprocess.run([compiler, *flags, "-o", built], input=source, text=True, capture_output=True)
            if done.returncode:
                raise CalandriaError(f"{compiler} failed, so leave out compiled=True. It said: {done.stderr[:300]}")
            built.replace(library)
    return casadi.external(function.name(), str(library))
