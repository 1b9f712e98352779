"""Writing files so that an interruption leaves the old ones whole."""

import os
import uuid
from pathlib import Path


def write(path: str | os.PathLike[str], content: str | bytes) -> Path:
    """Write beside `path`, then rename. Text is UTF-8."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path
