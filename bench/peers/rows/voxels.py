"""Voxel keys, unique voxels and voxelization."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import pointkern as pk
from peers.checks import EQUAL, SAME_SUMS, Check, unequal
from peers.inputs import cloud
from peers.job import Array, Call, Job, Peer, Rows
from peers.targets import beat


@dataclass(frozen=True)
class Grid:
    size: tuple[float, ...]
    bounds: tuple[float, ...]
    max_points: int = 5
    max_voxels: int = 160000

    @property
    def ours(self) -> pk.VoxelGrid:
        return pk.VoxelGrid(self.size, self.bounds, "zyx")


FINE = Grid((0.1, 0.1, 0.2), (-80, -80, -5, 80, 80, 3))
FINEST = Grid((0.03, 0.03, 0.03), (-100, -100, -100, 100, 100, 100))  # its keys are int64
POINTPILLARS = Grid((0.16, 0.16, 4), (0, -39.68, -3, 69.12, 39.68, 1), 32, 40000)
CENTERPOINT = Grid((0.075, 0.075, 0.2), (-54, -54, -5, 54, 54, 3), 10)


def voxel_keys(name: str, grid: Grid, dtype: Any = np.float32) -> Job:
    points = cloud(name).astype(dtype).rows
    ours = partial(pk.voxel_keys, points, grid.ours)
    key_type, shape = ours().dtype, grid.ours.shape

    def arithmetic() -> Array:
        keys, inside = np.zeros(len(points), key_type), np.ones(len(points), bool)
        for axis in (2, 1, 0):
            column = points[:, axis].astype(np.float32, copy=False)
            cells = np.floor((column - np.float32(grid.bounds[axis])) / np.float32(grid.size[axis]))
            inside &= (cells >= 0) & (cells < shape[axis])
            keys = keys * shape[axis] + cells.astype(key_type)
        return np.where(inside, keys, -1)

    return Job(ours, [Peer("NumPy", "arithmetic", lambda _: arithmetic, EQUAL)])


def voxel_cells(name: str, grid: Grid) -> Job:
    keys, (along_x, along_y, _) = pk.voxel_keys(cloud(name).rows, grid.ours), grid.ours.shape

    def arithmetic() -> Any:
        lines = keys // along_x
        planes = lines // along_y
        cells = np.stack([planes, lines - planes * along_y, keys - lines * along_x], axis=1)
        cells[np.flatnonzero(keys < 0)] = -1
        return cells

    peer = Peer("NumPy", "arithmetic", lambda _: arithmetic, EQUAL)
    return Job(partial(pk.voxel_cells, keys, grid.ours), [peer])


def unique_voxels(name: str, grid: Grid = FINE) -> Job:
    points = cloud(name)
    keys = points.holding(pk.voxel_keys(points.rows, pk.VoxelGrid(grid.size, grid.bounds)))
    bits = np.uint64(int(np.diff(keys.ends).max()).bit_length())

    def sort(_: Any) -> Call:
        """Only the sort, of key and index in a uint64. Packing them is not timed."""
        packed = [
            (part + 1).astype(np.uint64) << bits | np.arange(len(part), dtype=np.uint64)
            for part in keys.clouds()
        ]
        return lambda: [np.sort(part) for part in packed]

    def difference(ours: Any, theirs: list[Array]) -> float:
        return unequal(ours.order, np.concatenate(theirs) & (np.uint64(1) << bits) - np.uint64(1))

    ours = partial(pk.unique_voxels, keys.array, offsets=keys.offsets)
    return Job(ours, [Peer("NumPy", "sort", sort, Check(difference))])


def voxelize(name: str, grid: Grid, dtype: Any = np.float32, means: bool = False) -> Job:
    points = cloud(name).astype(dtype)
    clouds, caps = points.astype(np.float32).clouds(), (grid.max_points, grid.max_voxels)

    def mmcv(ops: Any) -> Call:
        import torch

        layer = ops.Voxelization(list(grid.size), list(grid.bounds), *caps)
        tensors = [torch.from_numpy(rows) for rows in clouds]

        def reduce(voxels: Any, cells: Any, counts: Any) -> tuple[Any, ...]:
            return (voxels.sum(1) / counts[:, None] if means else voxels), cells, counts

        return lambda: [reduce(*layer(tensor)) for tensor in tensors]

    def spconv(utils: Any) -> Call:
        from cumm import tensorview

        # One for each cloud, because its results are views of its own buffers.
        make = partial(utils.Point2VoxelCPU3d, grid.size, grid.bounds, 4, *caps[::-1])
        pairs = [(make(), tensorview.from_numpy(rows)) for rows in clouds]

        def run(generator: Any, rows: Any) -> tuple[Any, ...]:
            voxels, cells, counts = (part.numpy_view() for part in generator.point_to_voxel(rows))
            if means:
                voxels = np.einsum("vpc->vc", voxels) / counts[:, None].astype(np.float32)
            return voxels, cells, counts

        return lambda: [run(*pair) for pair in pairs]

    def difference(ours: Any, theirs: list[Any]) -> float:
        voxels, cells, counts = (np.concatenate(parts) for parts in zip(*theirs, strict=True))
        compare = (SAME_SUMS if means else EQUAL).difference
        return max(
            compare(ours.voxels, voxels),
            unequal(ours.cells, cells),
            unequal(ours.point_counts, counts),
        )

    check = Check(difference)
    return Job(
        partial(pk.voxelize, points.array, grid.ours, *caps, means=means, offsets=points.offsets),
        [Peer("mmcv", "", mmcv, check), Peer("spconv", "", spconv, check)],
    )


ROWS = Rows()
add = ROWS.add
add("scan", voxel_keys, "scan", FINE)
add("scan, int64", voxel_keys, "scan", FINEST)
add("scan, float16", voxel_keys, "scan", FINE, np.float16)
add("scan", voxel_cells, "scan", FINE)
add("scan, int64", voxel_cells, "scan", FINEST)
for name in ("scan", "sweeps"):
    add(name, unique_voxels, name, target=beat(2, "NumPy sort"))
for name in ("front", "room", "ragged", "regions"):
    add(name, unique_voxels, name)
add("scan, int64", unique_voxels, "scan", FINEST)
add("scan, PointPillars grid", voxelize, "scan", POINTPILLARS, target=beat(3, "mmcv", "spconv"))
add("sweeps, CenterPoint grid", voxelize, "sweeps", CENTERPOINT, target=beat(3, "mmcv", "spconv"))
add("sweeps, CenterPoint grid, means", voxelize, "sweeps", CENTERPOINT, means=True)
add("scan, PointPillars grid, float16", voxelize, "scan", POINTPILLARS, np.float16)
for name in ("front", "ragged"):
    add(f"{name}, PointPillars grid", voxelize, name, POINTPILLARS)
