"""Where the command line keeps compiled code between runs."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

CACHE_BYTES = 1 << 28


def use_compilation_cache() -> None:
    """JAX reads these when it is imported. Cached code is run, so the folder is private."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxmc")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        _empty_when_damaged(folder)


def _empty_when_damaged(folder: Path) -> None:
    """JAX warns of an entry that a crash cut short, and compiles again, but never replaces the entry."""
    show = warnings.showwarning

    def heed(message: Any, *details: Any, **options: Any) -> None:
        if "persistent compilation cache entry" not in str(message):
            show(message, *details, **options)
            return
        for entry in (*folder.glob("*-cache"), *folder.glob("*-atime")):
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.showwarning = heed
