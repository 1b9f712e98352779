"""Settings for the command's own process, which the library may not make for its users."""

import gc
import os
import sys
import warnings

import platformdirs

_CACHE_BYTES = 100 << 20


def set_up() -> None:
    """Before JAX is imported. Worker processes inherit the variables, and the user's own come first."""
    variables = {
        "JAX_COMPILATION_CACHE_DIR": platformdirs.user_cache_dir("calandria"),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(_CACHE_BYTES),  # which also makes it take a lock
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for name, value in variables.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")  # it only costs time
    gc.set_threshold(50_000)  # importing makes many objects, and no garbage
    for stream in (sys.stdout, sys.stderr):  # a console may lack a letter of some tag, and Windows' pipes most
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
