"""Whether a peer computed what we did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Check:
    # From our result and theirs, the share of them that differs.
    difference: Callable[[Any, Any], float]
    allowed: float = 0
    reason: str = ""  # for the allowance


def unequal(ours: Any, theirs: Any, tolerance: float = 0) -> float:
    """The share of elements that differ, relative to 1 or to their size if that is greater."""
    ours, theirs = np.asarray(ours).ravel(), np.asarray(theirs).ravel()
    if ours.size != theirs.size:
        return 1
    differs = ours != theirs
    first, second = ours[differs].astype(np.float64), theirs[differs].astype(np.float64)
    close = np.isclose(first, second, tolerance, tolerance, equal_nan=True)
    return float(np.count_nonzero(~close) / max(ours.size, 1))


def unshared(ours: Any, theirs: Any) -> float:
    """The share of two lists' items that only one of them has."""
    return len(np.setxor1d(ours, theirs)) / max(len(ours) + len(theirs), 1)


def rounding(dtype: Any) -> float:
    """A tolerance for sums that a peer adds in another order, or in the narrow type itself."""
    return 3e-2 if dtype == np.float16 else 1e-4


def same_sums(ours: Any, theirs: Any) -> float:
    return unequal(ours, theirs, rounding(ours.dtype))


EQUAL = Check(unequal)
SAME_SUMS = Check(same_sums)
