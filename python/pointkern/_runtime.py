"""Threads and memory, which all three layers share."""

from pathlib import Path

from pointkern import _core
from pointkern._arguments import count


def was_forked() -> bool:
    """Whether this process came from fork() and has not run exec() since. Linux only."""
    forked_without_exec = 0x40  # PF_FORKNOEXEC
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except (OSError, IndexError):
        return False
    return bool(int(flags) & forked_without_exec)


# The library notices the forks that follow its loading. After an earlier one, a team of threads
# would wait for ever if the parent had used libgomp, as PyTorch does.
IMPORTED_AFTER_FORK = was_forked()


def set_threads(threads: int | None) -> None:
    """Sets the threads of each later call, from any Python thread; None is OpenMP's default.

    Results never depend on it. A forked process stays on one thread.
    """
    wanted = 0 if threads is None else count(threads, "threads")
    _core.set_threads(1 if IMPORTED_AFTER_FORK else wanted)


def get_threads() -> int:
    """The threads that a large call would use now."""
    return _core.describe()[2]


def get_backend() -> str:
    """The code that this CPU runs: "avx512", "avx2", "neon" or "portable"."""
    return _core.describe()[1]


def release_memory() -> int:
    """Frees the memory kept for later calls, and returns about how many bytes it was."""
    return _core.release_memory()


set_threads(None)
