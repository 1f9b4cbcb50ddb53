"""Checks of arguments that are no arrays, and descriptions of those that are."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

# Any stands for tensors and whatever else has DLPack or the buffer protocol.
ArrayInput: TypeAlias = ArrayLike | Any
ZOrigin: TypeAlias = Literal["center", "bottom"]

MAX_COUNT = 2**31 - 1
Z_ORIGINS = {"center": 1, "bottom": 2}
REDUCTIONS = {"sum": 1, "mean": 2, "max": 3}
DEFAULT_ORIGIN = (0.0, 0.0, 0.0, 0.0)
TEXT = (str, bytes)  # which float() would parse

FLOATS = "floating-point numbers"
INTEGERS = "integers"
NUMBERS = "floating-point numbers or integers"


@dataclass(frozen=True, slots=True)
class Kind:
    """What an array argument must be."""

    rank: int  # of one cloud; a fixed batch has one axis more
    elements: str
    columns: int = 0  # the fewest that it may have


POINTS = Kind(2, FLOATS, 3)
BOXES = Kind(2, FLOATS, 7)
FLOAT_COLUMN = Kind(1, FLOATS)
FLOAT_ROWS = Kind(2, FLOATS)
FLOAT_GROUPS = Kind(3, FLOATS)
FLOAT_CELLS = Kind(5, FLOATS)
INTEGER_COLUMN = Kind(1, INTEGERS)
INTEGER_ROWS = Kind(2, INTEGERS)
INTEGER_CELLS = Kind(5, INTEGERS)
ANY_COLUMN = Kind(1, NUMBERS)
ANY_ROWS = Kind(2, NUMBERS)


def shape_error(name: str, kind: Kind, shape: tuple[int, ...]) -> ValueError:
    last = f", the last of at least {kind.columns}" if kind.columns else ""
    return ValueError(
        f"{name} has shape {tuple(shape)}, but needs {kind.rank} "
        f"{'axis' if kind.rank == 1 else 'axes'} ({kind.rank + 1} for a batch){last}"
    )


def number(value: Any, name: str) -> float:
    if type(value) is float:
        return value
    try:
        if not isinstance(value, TEXT):
            return float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise TypeError(f"{name} must be a number, not {value!r}")


def count(value: Any, name: str, least: int = 1) -> int:
    if type(value) is not int:
        try:
            value = operator.index(value)
        except TypeError:
            raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= value <= MAX_COUNT:
        raise ValueError(f"{name} must be from {least} to 2^31 - 1, not {value}")
    return value  # type: ignore[no-any-return]


def several(value: Any, name: str, length: int | None = None) -> Sequence[Any]:
    """The items of a sequence or an array. Given a length, one number stands for that many."""
    if length is not None and type(value) in (int, float):
        return (value,) * length
    if type(value) is not tuple and type(value) is not list:
        if isinstance(value, Sequence) and not isinstance(value, str):
            value = list(value)
        elif hasattr(value, "tolist"):
            value = value.tolist()
            value = value if type(value) is list else [value] * (length or 1)
        else:
            raise TypeError(f"{name} must be a sequence of numbers, not {value!r}")
    if length is not None and len(value) != length:
        raise ValueError(f"{name} has {len(value)} values, but needs {length}")
    items: Sequence[Any] = value
    return items


def numbers(value: Any, name: str, length: int) -> tuple[float, ...]:
    return tuple([number(item, name) for item in several(value, name, length)])


def choice(value: Any, name: str, choices: Mapping[str, int]) -> int:
    if isinstance(value, str) and value in choices:
        return choices[value]
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def origin_parameters(origin: Any) -> tuple[float, ...]:
    return DEFAULT_ORIGIN if origin is None else (1.0, *numbers(origin, "origin", 3))
