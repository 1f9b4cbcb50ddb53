"""The operators on tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointkern import _numpy
from pointkern._arguments import FLOATS, INTEGERS, NUMBERS, Kind, shape_error
from pointkern._operators import Operators
from pointkern._operators.voxels import measure_grid
from pointkern.torch._dispatch import run

# The types that C reads in place.
NATIVE = {
    FLOATS: (torch.float32, torch.float16, torch.bfloat16, torch.float64),
    INTEGERS: (torch.int32, torch.int64),
}
NATIVE[NUMBERS] = (*NATIVE[FLOATS], *NATIVE[INTEGERS], torch.uint8, torch.bool)
OTHER_INTEGERS = (torch.int8, torch.int16, torch.uint8, torch.uint16, torch.uint32, torch.uint64)


def from_sequence(value: Any, name: str, kind: Kind) -> Tensor:
    """Floating-point numbers get PyTorch's default type, as they do from torch.tensor()."""
    try:
        tensor = torch.tensor(value, device="cpu")
    except (RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be read as a tensor: {error}") from error
    if kind.columns and tensor.shape == (0,):
        return tensor.reshape(0, kind.columns)
    if kind.elements == FLOATS and tensor.dtype == torch.int64:
        return tensor.to(torch.get_default_dtype())
    return tensor.long() if kind.elements != FLOATS and tensor.numel() == 0 else tensor


def convert(value: Any, name: str, kind: Kind) -> Tensor:
    """A tensor that C reads."""
    if type(value) in (list, tuple, range):
        value = from_sequence(value, name, kind)
    elif not isinstance(value, Tensor):
        # A copy, because a tensor can be neither read-only nor of negative stride.
        value = torch.from_numpy(np.array(_numpy.convert(value, name, kind)))
    if not value.is_cpu:
        raise ValueError(
            f"{name} is on {value.device}, but pointkern's Python package takes CPU tensors; "
            "move it with .cpu()"
        )
    if value.layout != torch.strided or value.is_nested:
        raise TypeError(f"{name} is sparse or nested, but needs to be a dense tensor")
    if value.dtype in NATIVE[kind.elements]:
        return value
    if kind.elements != FLOATS and value.dtype in OTHER_INTEGERS:
        return value.long()
    raise TypeError(f"{name} has type {value.dtype}, but needs {kind.elements}")


def has_wide_keys(grid: tuple[float, ...]) -> bool:
    return measure_grid(grid)[3] == 8


# What torch.compiler.assume_constant_result() does, without the seconds that importing the
# compiler takes. The compiler then calls the function instead of tracing into the extension.
has_wide_keys._dynamo_marked_constant = True  # type: ignore[attr-defined]


def first_rows(tensor: Tensor, rows: int) -> Tensor:
    """Without the unwritten rest, which saving or sharing a slice would carry along."""
    if tensor.nbytes < 1 << 16:  # copying is quicker
        return tensor.narrow_copy(0, 0, rows)
    tensor.resize_(rows, *tensor.shape[1:])
    return tensor.set_(tensor.untyped_storage()[: tensor.nbytes], 0, tensor.shape)


class TorchOperators(Operators[Tensor]):
    _bool = torch.bool
    _int32 = torch.int32
    _int64 = torch.int64
    _float32 = torch.float32

    def _array(self, value: Any, name: str, kind: Kind) -> Any:
        if not (
            isinstance(value, Tensor)
            and value.dtype in NATIVE[kind.elements]
            and value.is_cpu
            and value.layout == torch.strided
            and not value.is_nested
        ):
            value = convert(value, name, kind)
        shape = value.shape
        if not 0 <= len(shape) - kind.rank <= 1 or shape[-1] < kind.columns:
            raise shape_error(name, kind, shape)
        return value

    def _promote(self, first: Any, second: Any) -> tuple[Any, Any]:
        dtype = torch.promote_types(first.dtype, second.dtype)
        return first.to(dtype), second.to(dtype)

    def _key_type(self, grid: tuple[float, ...]) -> Any:
        return torch.int64 if has_wide_keys(grid) else torch.int32

    def _trim(self, offsets: Any, *lists: Any) -> Sequence[Any]:
        rows = offsets.tolist()[-1]
        if torch.compiler.is_compiling():
            torch._check(rows >= 0)
            torch._check(rows <= lists[0].shape[0])
            return [tensor[:rows] for tensor in lists]
        return [first_rows(tensor, rows) for tensor in lists]

    _run: Any = staticmethod(run)


on_tensors = TorchOperators()
