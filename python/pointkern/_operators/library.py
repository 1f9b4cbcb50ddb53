"""What the operators need from an array library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from pointkern._arguments import INTEGER_COLUMN, Kind, count, several

Array = TypeVar("Array")

# The shape and the type of an output, or None to leave it out.
Output: TypeAlias = tuple[tuple[int, ...], Any] | None
Outputs: TypeAlias = tuple[Output, ...]


class Library(ABC, Generic[Array]):
    _bool: Any
    _int32: Any
    _int64: Any
    _float32: Any

    @abstractmethod
    def _array(self, value: Any, name: str, kind: Kind) -> Any:
        """The argument as one of the library's arrays, copied only if C cannot read it."""

    @abstractmethod
    def _promote(self, first: Any, second: Any) -> tuple[Any, Any]:
        """Both arrays in the type that holds the values of either."""

    @abstractmethod
    def _key_type(self, grid: tuple[float, ...]) -> Any:
        """The narrowest type that holds the keys of the grid with these parameters."""

    @abstractmethod
    def _trim(self, offsets: Any, *lists: Any) -> Sequence[Any]:
        """Cuts new lists down to the rows that their offsets cover."""

    @abstractmethod
    def _run(
        self,
        name: str,
        layout: str,
        inputs: tuple[Any, ...],
        outputs: Outputs,
        parameters: tuple[float, ...] = (),
        offsets: Any = None,
        second_offsets: Any = None,
    ) -> Sequence[Any]:
        """Allocates the outputs, has the extension's operator `name` fill them, and returns them.

        `layout` has a word for each input and then each output, which names its axes: C is the
        channel, K the sample, and the rows are N (divided by `offsets`), M (by `second_offsets`)
        or R (by neither). An output may have several K.
        """

    def _offsets(self, value: Any, name: str, array: Any = None, rank: int = 2) -> Any:
        """The offsets, if any, that divide `array`, which as one cloud has `rank` axes."""
        if value is None:
            return None
        offsets = self._array(value, name, INTEGER_COLUMN)
        if offsets.ndim != 1 or offsets.shape[0] == 0:
            raise ValueError(f"{name} has shape {tuple(offsets.shape)}, but needs (clouds + 1,)")
        if array is not None and array.ndim != rank:
            raise ValueError(f"{name} is given for a fixed batch, of shape {tuple(array.shape)}")
        return offsets


def batch_shape(array: Any, offsets: Any, rank: int = 2) -> tuple[int, ...]:
    """(clouds,) for a batch of either sort, and () for a single cloud."""
    return tuple(array.shape[:-rank]) if offsets is None else (offsets.shape[0] - 1,)


def cloud_count(array: Any, offsets: Any, rank: int = 2) -> int:
    clouds: int = (
        offsets.shape[0] - 1 if offsets is not None else array.shape[0] if array.ndim > rank else 1
    )
    return clouds


def largest_cloud(array: Any, offsets: Any) -> int:
    rows: int = array.shape[-2]
    if offsets is None or offsets.shape[0] == 1:
        return rows
    # Bad offsets must get as far as the library, which says what is wrong with them.
    return max(0, min(rows, int((offsets[1:] - offsets[:-1]).max())))


def with_channels(
    rows: tuple[int, ...], rank: int, channels: int, channels_first: bool
) -> tuple[int, ...]:
    """A shape with a channel axis added before or after its last `rank` axes."""
    return (*rows[:-rank], channels, *rows[-rank:]) if channels_first else (*rows, channels)


def feature_shape(value: Any, name: str) -> tuple[int, ...]:
    shape = tuple([count(size, name, 0) for size in several(value, name)])
    if len(shape) not in (2, 3):
        raise ValueError(f"{name} is {shape}, but needs 2 axes (3 for a batch)")
    return shape
