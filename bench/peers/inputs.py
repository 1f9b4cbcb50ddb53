"""The clouds and boxes of the rows, in the forms that pointkern and the peers take.

Rows name their inputs, which are made only when one runs. workloads.c defines the main ones.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import pointkern as pk
from peers import native
from peers.job import Array

MAIN_CLOUDS = ("scan", "front", "small", "room", "sweeps")  # in the order of workloads.h
SCAN_COLUMNS = {"kitti": 4, "livox": 4, "nuscenes": 5, "sunrgbd": 6, "stereo": 3, "bunny": 3}

# The name of each layout of features, whether channels come first in it, and its type.
LAYOUTS = (
    ("channels last", False, np.float32),
    ("channels first", True, np.float32),
    ("channels last, float16", False, np.float16),
    ("channels first, float16", True, np.float16),
)


@dataclass(frozen=True)
class Batch:
    rows: Array  # of all clouds
    ends: Array  # 0, and where each cloud ends
    is_ragged: bool = False

    @staticmethod
    def of(clouds: Sequence[Array]) -> "Batch":
        sizes = [len(cloud) for cloud in clouds]
        return Batch(np.concatenate(clouds), np.cumsum([0, *sizes]), len(set(sizes)) > 1)

    def __len__(self) -> int:
        return len(self.ends) - 1

    @property
    def array(self) -> Array:
        """As pointkern takes it, with `offsets`."""
        if self.is_ragged or len(self) == 1:
            return self.rows
        return self.rows.reshape(len(self), -1, *self.rows.shape[1:])

    @property
    def offsets(self) -> Array | None:
        return self.ends if self.is_ragged else None

    def clouds(self) -> list[Array]:
        return np.split(self.rows, self.ends[1:-1])

    def holding(self, rows: Array) -> "Batch":
        return replace(self, rows=np.ascontiguousarray(rows))

    def astype(self, dtype: Any) -> "Batch":
        return self.holding(self.rows.astype(dtype, copy=False))

    def starts_for(self, other: "Batch") -> Array:
        """For each row of another batch, where its cloud begins in this one."""
        return np.repeat(self.ends[:-1], np.diff(other.ends))


def data_folder() -> Path | None:
    return Path(os.environ["POINTKERN_DATA"]) if "POINTKERN_DATA" in os.environ else None


def scan_files() -> list[str]:
    folder = data_folder()
    return sorted(path.name for path in folder.glob("*.bin")) if folder else []


def read_scan(name: str) -> Array:
    """Its finite points, which are all that most peers accept. Unknown files have four columns."""
    columns = SCAN_COLUMNS.get(Path(name).stem.split("_")[0], 4)
    rows = np.fromfile(Path(data_folder() or "", name), np.float32).reshape(-1, columns)
    return np.pad(rows[np.isfinite(rows).all(axis=1), :3], ((0, 0), (0, 1)))


def ragged() -> list[Array]:
    front = cloud("front").rows
    return [np.roll(front, size, axis=0)[:size] for size in range(len(front), 0, -len(front) // 8)]


def regions() -> list[Array]:
    """128 clouds of 512 points, as the second stage of a detector has them."""
    front = cloud("front").rows
    return list(front[np.sort(pk.nearest_neighbors(front, front[:128], 512).indices)])


BATCHES: dict[str, Callable[[], list[Array]]] = {"ragged": ragged, "regions": regions}


@cache
def cloud(name: str) -> Batch:
    if name in BATCHES:
        return Batch.of(BATCHES[name]())
    return Batch.of(
        [native.cloud(MAIN_CLOUDS.index(name)) if name in MAIN_CLOUDS else read_scan(name)]
    )


def sample_counts(points: Batch, count: int) -> list[int]:
    """`count` for the largest cloud, and as many in proportion for the others."""
    sizes = np.diff(points.ends)
    return [int(size) for size in sizes * min(count, sizes.max()) // sizes.max()]


def samples(points: Batch, count: int) -> Batch:
    pairs = zip(points.clouds(), sample_counts(points, count), strict=True)
    return Batch.of([rows[pk.farthest_point_sample(rows, picks)] for rows, picks in pairs])


def features(*shape: int, dtype: Any = np.float32) -> Array:
    return np.random.default_rng(1).random(shape, np.float32).astype(dtype, copy=False)


def boxes_on_points(points: Array, count: int, objects: int) -> Array:
    """Proposals whose objects stand on points of the cloud, with z at the bottom."""
    boxes = native.proposals(count, objects)[0]
    places = np.random.default_rng(1).choice(points[:, :3], objects)
    for i in range(objects):
        boxes[i::objects, :3] += places[i] - boxes[i::objects, :3].mean(axis=0)
    boxes[:, 2] -= boxes[:, 5] / 2
    return boxes
