"""mmcv fixes the number of axes of each argument, and errors should use its names for them."""

from typing import Any

from torch import Tensor

from pointkern._arguments import POINTS, Kind
from pointkern.torch._library import on_tensors


def shaped(value: Any, name: str, kind: Kind, rank: int) -> Tensor:
    tensor: Tensor = on_tensors._array(value, name, kind)
    if tensor.ndim != rank:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but needs {rank} axes")
    return tensor


def single(value: Any, name: str, kind: Kind) -> Tensor:
    return shaped(value, name, kind, kind.rank)


def batch(value: Any, name: str, kind: Kind) -> Tensor:
    return shaped(value, name, kind, kind.rank + 1)


def xyz_batch(value: Any, name: str) -> Tensor:
    """(B, N, 3). Further columns would most likely be channels-first points, passed by mistake."""
    points = shaped(value, name, POINTS, 3)
    if points.shape[2] != 3:
        raise ValueError(f"{name} has shape {tuple(points.shape)}, but needs (B, N, 3)")
    return points
