"""What a process that runs job after job must keep in check."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

MAX_PROGRAMS = 24  # about 6 MiB each
_compiled = 0  # by jobs, since the last were let go


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 - it has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """From now on, or to the end of a `with`. A determinant's last digits depend on the number of threads."""
    return _libraries().limit(limits=1, user_api="blas")


def _programs() -> int:
    if "jaxmc.engine.device" not in sys.modules:
        return 0
    import jax

    return len(jax.devices()[0].client.live_executables())


@contextmanager
def bounded_code() -> Iterator[None]:
    """JAX keeps every program that it has compiled, and a sweep goes through ever new shapes."""
    global _compiled
    if _compiled > MAX_PROGRAMS and _programs() > MAX_PROGRAMS:  # jobs that run at once count each other's
        import jax

        from jaxmc.engine.device import compiled

        compiled.cache_clear()
        jax.clear_caches()
        _compiled = 0
    before = _programs()
    try:
        yield
    finally:
        _compiled += max(0, _programs() - before)
