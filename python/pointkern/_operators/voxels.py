"""Voxel grids."""

from __future__ import annotations

from functools import lru_cache
from typing import Generic, Literal, NamedTuple

import numpy as np

from pointkern import _core
from pointkern._arguments import (
    ANY_COLUMN,
    INTEGER_COLUMN,
    POINTS,
    ArrayInput,
    choice,
    count,
    numbers,
    several,
)
from pointkern._operators.library import Array, Library, cloud_count


@lru_cache(maxsize=64)
def measure_grid(parameters: tuple[float, ...]) -> tuple[int, ...]:
    """The cells along x, y and z, and then the bytes of a key."""
    shape = np.empty(4, np.int64)
    _core.run("voxel_grid_shape", "R", (), (shape,), parameters, None, None)
    return tuple(shape.tolist())


class VoxelGrid:
    """A regular grid, with round((max - min) / size) cells along each axis.

    Args:
        size: A cell's size along x, y and z, or one size for all.
        bounds: The minimum x, y, z and then the maximum.
        order: The order of a cell's three columns, and of the axes in a key from the most
            significant. mmcv and spconv use "zyx".
    """

    def __init__(
        self, size: ArrayInput, bounds: ArrayInput, order: Literal["xyz", "zyx"] = "xyz"
    ) -> None:
        self._parameters = (
            float(choice(order, "order", {"xyz": 0, "zyx": 1})),
            *numbers(size, "size", 3),
            *numbers(several(bounds, "bounds"), "bounds", 6),
        )

    @property
    def size(self) -> tuple[float, ...]:
        return self._parameters[1:4]

    @property
    def bounds(self) -> tuple[float, ...]:
        return self._parameters[4:]

    @property
    def order(self) -> Literal["xyz", "zyx"]:
        return "zyx" if self._parameters[0] else "xyz"

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along x, y and z, whatever the order."""
        return measure_grid(self._parameters)[:3]

    def __repr__(self) -> str:
        return f"VoxelGrid({self.size}, {self.bounds}, {self.order!r})"


def grid_parameters(grid: VoxelGrid) -> tuple[float, ...]:
    if not isinstance(grid, VoxelGrid):
        raise TypeError(f"grid must be a VoxelGrid, not {type(grid).__name__}")
    return grid._parameters


class UniqueVoxels(NamedTuple, Generic[Array]):
    keys: Array
    starts: Array
    first_points: Array
    order: Array
    voxel_numbers: Array
    offsets: Array


class Voxelized(NamedTuple, Generic[Array]):
    voxels: Array
    cells: Array
    point_counts: Array
    dropped: Array
    offsets: Array


class Voxels(Library[Array]):
    def voxel_keys(self, points: ArrayInput, grid: VoxelGrid) -> Array:
        """The cell of each of (N, 3+) points as one number, or -1 off the grid: (N,).

        Keys are int32, or int64 for a grid of more than 2^31 cells.
        """
        points = self._array(points, "points", POINTS)
        parameters = grid_parameters(grid)
        outputs = ((points.shape[:-1], self._key_type(parameters)),)
        keys: Array = self._run("voxel_keys", "RC R", (points,), outputs, parameters)[0]
        return keys

    def voxel_cells(self, keys: ArrayInput, grid: VoxelGrid) -> Array:
        """The cells that (N,) keys stand for, as (N, 3) in the grid's order; -1 for no key."""
        keys = self._array(keys, "keys", INTEGER_COLUMN)
        outputs = (((*keys.shape, 3), self._int32),)
        cells: Array = self._run("voxel_cells", "R RC", (keys,), outputs, grid_parameters(grid))[0]
        return cells

    def unique_voxels(
        self, keys: ArrayInput, *, offsets: ArrayInput | None = None
    ) -> UniqueVoxels[Array]:
        """Gathers the points that share a key into voxels; a negative key forms none.

        Args:
            keys: (N,) integers. float32 is read as int32 bit patterns, as DrivingSDK stores them.

        Returns:
            For each voxel, by ascending key: keys, starts (where its points begin in `order`) and
            first_points. In a batch, `offsets` divides these among the clouds.
            For each point: order (the points by key and then by index) and voxel_numbers (or -1).
        """
        keys = self._array(keys, "keys", ANY_COLUMN)
        if keys.dtype not in (self._int32, self._int64, self._float32):
            keys = self._array(keys, "keys", INTEGER_COLUMN)
        offsets = self._offsets(offsets, "offsets", keys, 1)
        shape = keys.shape
        total = (shape[0] * shape[1],) if len(shape) == 2 else shape
        per_voxel, per_point = (total, self._int32), (shape, self._int32)
        ends = ((cloud_count(keys, offsets, 1) + 1,), self._int64)
        outputs = ((total, keys.dtype), per_voxel, per_voxel, per_point, per_point, ends)
        unique, starts, first_points, order, voxel_numbers, voxel_offsets = self._run(
            "unique_voxels", "N R R R N N R", (keys,), outputs, (), offsets
        )
        unique, starts, first_points = self._trim(voxel_offsets, unique, starts, first_points)
        return UniqueVoxels(unique, starts, first_points, order, voxel_numbers, voxel_offsets)

    def voxelize(
        self,
        points: ArrayInput,
        grid: VoxelGrid,
        max_points: int,
        max_voxels: int,
        *,
        means: bool = False,
        offsets: ArrayInput | None = None,
    ) -> Voxelized[Array]:
        """Numbers each cloud's voxels by first appearance, and keeps the first points of each.

        Args:
            points: (N, C), beginning with x, y, z.
            max_voxels: For each cloud. Past it, new cells are dropped while others go on filling.
            means: Give each voxel's mean, (V, C), instead of its points.

        Returns:
            voxels (V, max_points, C), padded with zeros; cells (V, 3); and point_counts (V,). In a
            batch, `offsets` divides these among the clouds.
            dropped (clouds, 3): the points lost to the grid, to max_voxels and to max_points.
        """
        points = self._array(points, "points", POINTS)
        offsets = self._offsets(offsets, "offsets", points)
        rows, channels = points.shape[-2:]
        max_points = count(max_points, "max_points")
        max_voxels = count(max_voxels, "max_voxels")
        if max_voxels > rows:
            max_voxels = rows or 1
        clouds = cloud_count(points, offsets)
        room = clouds * max_voxels
        outputs = (
            None if means else ((room, max_points, channels), points.dtype),
            ((room, channels), points.dtype) if means else None,
            ((room, 3), self._int32),
            ((room,), self._int32),
            ((clouds, 3), self._int32),
            ((clouds + 1,), self._int64),
        )
        parameters = (max_points, max_voxels, *grid_parameters(grid))
        voxels, averages, cells, counts, dropped, voxel_offsets = self._run(
            "voxelize", "NC RKC RC RC R RC R", (points,), outputs, parameters, offsets
        )
        kept, cells, counts = self._trim(
            voxel_offsets, averages if means else voxels, cells, counts
        )
        return Voxelized(kept, cells, counts, dropped, voxel_offsets)
