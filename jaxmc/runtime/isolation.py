"""Run calls in a child process.

A long call of a compiled library cannot be interrupted from Python, and it may abort its process when memory runs out.
And work that is mostly Python can use another core only from another process.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar

from jaxmc.runtime import progress

R = TypeVar("R")

LONG_SECONDS = 2.0  # calls predicted to be shorter run in place, since a process takes half a second to start
POLL_SECONDS = 0.05
# Ctrl-C is for the parent to handle, and the child must find the modules where the parent did.
PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:];"
    "from jaxmc.runtime.isolation import serve; serve()"
)
# A child has one core. The last digits of a determinant would depend on the number of BLAS's threads.
ONE_CORE = {"OPENBLAS_NUM_THREADS": "1", "PJRT_NPROC": "1", "JAX_PLATFORMS": "cpu"}


class Died(ChildProcessError):
    """A child ended during a call. The message is the last line of its standard error."""

    def __init__(self, status: int, complaint: str) -> None:
        super().__init__(complaint)
        self.status = status


class Child:
    """A process that runs one call after another. It starts at the first call, and anew after it has been closed."""

    def __init__(self) -> None:
        self.process: subprocess.Popen | None = None
        self.calls, self._open = 0, ExitStack()

    def _start(self) -> subprocess.Popen:
        self._errors = self._open.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - `close` closes it
        # On Linux a child dies with the thread that started it, so that must be a thread which lasts as long.
        self._thread = self._open.enter_context(ThreadPoolExecutor(1))
        command, pipe = [sys.executable, "-c", PROGRAM, *map(str, sys.path)], subprocess.PIPE
        return self._thread.submit(
            subprocess.Popen, command, stdin=pipe, stdout=pipe, stderr=self._errors, env=os.environ | ONE_CORE
        ).result()

    def _exchange(self, process: Any, call: Callable[[], object]) -> tuple[Any, Exception | None]:
        try:
            pickle.dump(call, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self._errors.seek(0)
            raise Died(status, self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]) from None

    def run(self, call: Callable[[], R]) -> R:
        """The result of `call`, which must be picklable. If time runs out first, the child is ended."""
        try:
            self.process, self.calls = self.process or self._start(), self.calls + 1
            answer = self._thread.submit(self._exchange, self.process, call)
            while not wait([answer], POLL_SECONDS).done:
                progress.advance(0)
            result, error = answer.result()
        except BaseException:
            self.close()
            raise
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        process, self.process = self.process, None
        if process:
            process.kill()
        self._open.close()
        if process:
            with suppress(OSError), process:  # closes its pipes, which may hold what it never read, and waits for it
                pass


def stoppable(description: str, seconds: float, call: Callable[[], R]) -> R:
    """The result of `call`, which is predicted to take `seconds`. It must be picklable, and change nothing."""
    if seconds < LONG_SECONDS:
        return call()
    progress.advance(0)
    try:
        with progress.stage(description), closing(Child()) as child:
            return child.run(call)
    except Died as death:
        if death.status < 0:  # FLINT and GMP abort when memory runs out, and the kernel kills
            reason = f"{description} ended with signal {-death.status}, most likely for lack of memory"
            raise MemoryError(reason) from None
        raise ChildProcessError(f"{description} failed: {death}") from None


def serve() -> None:
    """In the child: answer each call on standard input with its result and its error."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: do not outlive a parent that is killed
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a library prints must not get among the answers
        while sys.stdin.buffer.peek(1):  # pyright: ignore[reportAttributeAccessIssue]
            call = pickle.load(sys.stdin.buffer)
            try:
                outcome = call(), None
            except Exception as error:
                outcome = None, error
            pickle.dump(outcome, answers)
            answers.flush()
