"""The points inside boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Literal, NamedTuple

from pointkern._arguments import (
    BOXES,
    FLOAT_CELLS,
    FLOAT_ROWS,
    INTEGER_CELLS,
    MAX_COUNT,
    POINTS,
    REDUCTIONS,
    Z_ORIGINS,
    ArrayInput,
    ZOrigin,
    choice,
    count,
    numbers,
    several,
)
from pointkern._operators.library import Array, Library, largest_cloud, with_channels


class PooledPoints(NamedTuple, Generic[Array]):
    pooled: Array
    empty: Array
    indices: Array


class PooledCells(NamedTuple, Generic[Array]):
    pooled: Array
    argmax: Array | None


def cell_parameters(z_origin: Any, cells: Any, reduction: Any, cap: Any) -> tuple[int, ...]:
    x, y, z = (cells, cells, cells) if type(cells) is int else several(cells, "cells", 3)
    x, y, z = count(x, "cells"), count(y, "cells"), count(z, "cells")
    if x * y * z > MAX_COUNT:
        raise ValueError(f"cells is {(x, y, z)}, but a box has at most 2^31 - 1 of them")
    code = choice(reduction, "reduction", REDUCTIONS)
    points_per_cell = 0 if cap is None else count(cap, "points_per_cell")
    return choice(z_origin, "z_origin", Z_ORIGINS), x, y, z, code, points_per_cell


def flatten_cells(array: Any) -> Any:
    *boxes, x, y, z, channels = array.shape
    return array.reshape(*boxes, x * y * z, channels)


class Regions(Library[Array]):
    def points_in_boxes(
        self,
        points: ArrayInput,
        boxes: ArrayInput,
        *,
        z_origin: ZOrigin,
        offsets: ArrayInput | None = None,
        box_offsets: ArrayInput | None = None,
    ) -> Array:
        """For each of (N, 3+) points, the lowest of (M, 7+) boxes that contains it, or -1: (N,).

        A box is x, y, z, dx, dy, dz, yaw, and `z_origin` says whether z is its center or its
        bottom face. Those on the top and bottom faces are inside, and those on the sides are not.
        """
        return self._find("lowest", self._int32, points, boxes, z_origin, offsets, box_offsets)

    def points_in_boxes_mask(
        self,
        points: ArrayInput,
        boxes: ArrayInput,
        *,
        z_origin: ZOrigin,
        offsets: ArrayInput | None = None,
        box_offsets: ArrayInput | None = None,
    ) -> Array:
        """Whether each of (N, 3+) points is in each of (M, 7+) boxes, as booleans (N, M).

        With `box_offsets`, M is the size of the largest cloud, and spare columns are false.
        """
        return self._find("mask", self._bool, points, boxes, z_origin, offsets, box_offsets)

    def count_points_in_boxes(
        self,
        points: ArrayInput,
        boxes: ArrayInput,
        *,
        z_origin: ZOrigin,
        offsets: ArrayInput | None = None,
        box_offsets: ArrayInput | None = None,
    ) -> Array:
        """How many of (N, 3+) points each of (M, 7+) boxes contains: (M,)."""
        return self._find("counts", self._int32, points, boxes, z_origin, offsets, box_offsets)

    def _find(
        self,
        wanted: str,
        dtype: Any,
        points: Any,
        boxes: Any,
        z_origin: Any,
        offsets: Any = None,
        box_offsets: Any = None,
    ) -> Array:
        points, boxes = self._array(points, "points", POINTS), self._array(boxes, "boxes", BOXES)
        box_offsets = self._offsets(box_offsets, "box_offsets", boxes)
        rows = points.shape[:-1]
        lowest, mask, counts = self._run(
            "points_in_boxes",
            "NC MC N NC M",
            (points, boxes),
            (
                (rows, dtype) if wanted == "lowest" else None,
                ((*rows, largest_cloud(boxes, box_offsets)), dtype) if wanted == "mask" else None,
                (boxes.shape[:-1], dtype) if wanted == "counts" else None,
            ),
            (choice(z_origin, "z_origin", Z_ORIGINS),),
            self._offsets(offsets, "offsets", points),
            box_offsets,
        )
        found: Array = lowest if wanted == "lowest" else mask if wanted == "mask" else counts
        return found

    def roi_point_pool(
        self,
        points: ArrayInput,
        boxes: ArrayInput,
        samples: int,
        *,
        z_origin: ZOrigin,
        features: ArrayInput | None = None,
        enlarge: float | Sequence[float] | None = None,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        box_offsets: ArrayInput | None = None,
    ) -> PooledPoints[Array]:
        """The first `samples` points inside each box, repeated in turn if there are fewer.

        Args:
            points: (N, 3+).
            boxes: (M, 7+).
            features: (N, C).
            enlarge: Added to each box's dx, dy and dz, half on each side.
            channels_first: features is (C, N), and pooled (M, 3 + C, samples).

        Returns:
            pooled (M, samples, 3 + C): each point's own x, y, z and then its features, in the
            wider of their types; zeros for an empty box. empty (M,): 1 for such a box, else 0.
            indices (M, samples): the point in each slot, or -1.
        """
        points = self._array(points, "points", POINTS)
        boxes = self._array(boxes, "boxes", BOXES)
        channels, carried = 3, None
        if features is not None:
            carried = self._array(features, "features", FLOAT_ROWS)
            channels += carried.shape[-2 if channels_first else -1]
            if carried.dtype != points.dtype:
                points, carried = self._promote(points, carried)
        rows = boxes.shape[:-1]
        slots = (*rows, count(samples, "samples"))
        pooled = with_channels(slots, 1, channels, channels_first)
        extra = () if enlarge is None else numbers(enlarge, "enlarge", 3)
        results = self._run(
            "roi_point_pool",
            "NC CN MC MCK M MC" if channels_first else "NC NC MC MKC M MC",
            (points, carried, boxes),
            ((pooled, points.dtype), (rows, self._int32), (slots, self._int32)),
            (choice(z_origin, "z_origin", Z_ORIGINS), *extra),
            self._offsets(offsets, "offsets", points),
            self._offsets(box_offsets, "box_offsets", boxes),
        )
        return PooledPoints(*results)

    def roi_aware_pool(
        self,
        points: ArrayInput,
        features: ArrayInput,
        boxes: ArrayInput,
        cells: int | Sequence[int],
        reduction: Literal["sum", "mean", "max"],
        *,
        z_origin: ZOrigin,
        points_per_cell: int | None = None,
        offsets: ArrayInput | None = None,
        box_offsets: ArrayInput | None = None,
    ) -> PooledCells[Array]:
        """Divides each box into a grid, and reduces the features in each cell.

        Args:
            points: (N, 3+).
            features: (N, C).
            boxes: (M, 7+).
            cells: X, Y and Z, the cells along a box's own axes, or one number for all.
            points_per_cell: A cell keeps only this many points, the first by index.

        Returns:
            pooled (M, X, Y, Z, C), with zeros for an empty cell. For "max" also argmax, of the
            same shape: the lowest point with the maximum, or -1.
        """
        points, boxes = self._array(points, "points", POINTS), self._array(boxes, "boxes", BOXES)
        features = self._array(features, "features", FLOAT_ROWS)
        parameters = cell_parameters(z_origin, cells, reduction, points_per_cell)
        shape = (*boxes.shape[:-1], *parameters[1:4], features.shape[-1])
        pooled, argmax = self._run(
            "roi_aware_pool",
            "NC NC MC MKKKC MKKKC",
            (points, features, boxes),
            ((shape, features.dtype), (shape, self._int32) if reduction == "max" else None),
            parameters,
            self._offsets(offsets, "offsets", points),
            self._offsets(box_offsets, "box_offsets", boxes),
        )
        return PooledCells(pooled, argmax)

    def roi_aware_pool_gradient(
        self,
        pooled_gradient: ArrayInput,
        points: ArrayInput,
        boxes: ArrayInput,
        reduction: Literal["sum", "mean", "max"],
        *,
        z_origin: ZOrigin,
        argmax: ArrayInput | None = None,
        points_per_cell: int | None = None,
        offsets: ArrayInput | None = None,
        box_offsets: ArrayInput | None = None,
    ) -> Array:
        """The gradient of `roi_aware_pool` for its features. "max" needs the argmax it returned."""
        points, boxes = self._array(points, "points", POINTS), self._array(boxes, "boxes", BOXES)
        source = self._array(pooled_gradient, "pooled_gradient", FLOAT_CELLS)
        if argmax is not None:
            argmax = flatten_cells(self._array(argmax, "argmax", INTEGER_CELLS))
        gradient: Array = self._run(
            "roi_aware_pool_gradient",
            "MKC NC MC MKC NC",
            (flatten_cells(source), points, boxes, argmax),
            (((*points.shape[:-1], source.shape[-1]), source.dtype),),
            cell_parameters(z_origin, source.shape[-4:-1], reduction, points_per_cell),
            self._offsets(offsets, "offsets", points),
            self._offsets(box_offsets, "box_offsets", boxes),
        )[0]
        return gradient
