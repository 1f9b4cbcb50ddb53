from typing import Any

OutputMemory: Any  # from a number of bytes; before Python 3.12, no type stands for a buffer

def allocate(outputs: tuple[Any, ...], make_small: Any, make_large: Any, /) -> tuple[Any, ...]: ...
def run(
    name: str,
    layout: str,
    inputs: tuple[Any, ...],
    outputs: tuple[Any, ...],
    parameters: tuple[float, ...],
    offsets: Any,
    second_offsets: Any,
    /,
) -> None: ...
def set_threads(threads: int, /) -> None: ...
def describe() -> tuple[str, str, int]: ...  # the version, the backend and the threads
def release_memory() -> int: ...
