from typing import Any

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
