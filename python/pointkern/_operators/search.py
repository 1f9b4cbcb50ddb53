"""Neighbor searches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

from pointkern._arguments import (
    FLOAT_ROWS,
    POINTS,
    ArrayInput,
    count,
    number,
    origin_parameters,
    several,
)
from pointkern._operators.library import Array, Library, Outputs, with_channels

MAX_SCALES = 8


class Balls(NamedTuple, Generic[Array]):
    indices: Array
    counts: Array


class Neighbors(NamedTuple, Generic[Array]):
    indices: Array
    squared_distances: Array


class Groups(NamedTuple, Generic[Array]):
    grouped: Array
    indices: Array
    counts: Array


class Search(Library[Array]):
    def ball_query(
        self,
        points: ArrayInput,
        queries: ArrayInput,
        radius: float,
        k: int,
        *,
        min_radius: float = 0.0,
        dilated: bool = False,
        pad_with_none: bool = False,
        origin: ArrayInput | None = None,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Balls[Array]:
        """For each query, the k lowest indices of the points nearer than `radius`, ascending.

        Args:
            points: (N, 3+).
            queries: (M, 3+).
            min_radius: Above 0, a ring query: min_radius < distance < radius.
            dilated: mmcv's ring instead: distance 0, or min_radius <= distance < radius.
            pad_with_none: Spare slots hold -1 instead of repeating the first neighbor.
            origin: Subtracted from float64 coordinates; by default the first finite point.

        Returns:
            indices (M, k), all -1 for an empty ball; and counts (M,), at most k.
        """
        points = self._array(points, "points", POINTS)
        queries = self._array(queries, "queries", POINTS)
        rows = queries.shape[:-1]
        ring = (number(min_radius, "min_radius"), bool(dilated), bool(pad_with_none))
        indices, counts = self._run(
            "ball_query",
            "NC MC MC M",
            (points, queries),
            (((*rows, count(k, "k")), self._int32), (rows, self._int32)),
            (number(radius, "radius"), *ring, *origin_parameters(origin)),
            self._offsets(offsets, "offsets", points),
            self._offsets(query_offsets, "query_offsets", queries),
        )
        return Balls(indices, counts)

    def nearest_neighbors(
        self,
        points: ArrayInput,
        queries: ArrayInput,
        k: int,
        *,
        radius: float | None = None,
        origin: ArrayInput | None = None,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Neighbors[Array]:
        """For each query, its k nearest points, ordered by distance and then by index.

        Args:
            points: (N, 3+).
            queries: (M, 3+).
            radius: Only points nearer than this are neighbors.
            origin: Subtracted from float64 coordinates; by default the first finite point.

        Returns:
            indices and float32 squared_distances, both (M, k). Spare slots hold -1 and infinity.
        """
        points = self._array(points, "points", POINTS)
        queries = self._array(queries, "queries", POINTS)
        if radius is not None and not number(radius, "radius") > 0:
            raise ValueError(f"radius must be positive, not {radius}")
        shape = (*queries.shape[:-1], count(k, "k"))
        indices, squared_distances = self._run(
            "nearest_neighbors",
            "NC MC MC MC",
            (points, queries),
            ((shape, self._int32), (shape, self._float32)),
            (0.0 if radius is None else float(radius), *origin_parameters(origin)),
            self._offsets(offsets, "offsets", points),
            self._offsets(query_offsets, "query_offsets", queries),
        )
        return Neighbors(indices, squared_distances)

    def query_and_group(
        self,
        points: ArrayInput,
        queries: ArrayInput,
        radius: float,
        k: int,
        *,
        features: ArrayInput | None = None,
        min_radius: float = 0.0,
        dilated: bool = False,
        pad_with_none: bool = False,
        divide_by_radius: bool = False,
        features_only: bool = False,
        channels_first: bool = False,
        origin: ArrayInput | None = None,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Groups[Array]:
        """Ball query and grouping in one call; `ball_query` describes the search's options.

        Args:
            points: (N, 3+).
            queries: (M, 3+).
            features: (N, C).
            divide_by_radius: Scale the relative coordinates.
            features_only: Leave the relative coordinates out.
            channels_first: features is (C, N), and grouped (3 + C, M, k).

        Returns:
            grouped (M, k, 3 + C): each neighbor's x, y, z less the query's, and then its
            features; zeros for index -1. It has the features' type, or else the points'.
            Also indices and counts, as from `ball_query`.
        """
        results = self._group_scales(
            points,
            queries,
            features,
            (count(k, "k"),),
            (number(radius, "radius"), number(min_radius, "min_radius")),
            (bool(divide_by_radius), bool(features_only), bool(dilated), bool(pad_with_none)),
            channels_first,
            origin,
            offsets,
            query_offsets,
        )
        return Groups(*results)

    def query_and_group_scales(
        self,
        points: ArrayInput,
        queries: ArrayInput,
        radii: Sequence[float],
        k: int | Sequence[int],
        *,
        features: ArrayInput | None = None,
        min_radii: float | Sequence[float] = 0.0,
        dilated: bool = False,
        pad_with_none: bool = False,
        divide_by_radius: bool = False,
        features_only: bool = False,
        channels_first: bool = False,
        origin: ArrayInput | None = None,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> list[Groups[Array]]:
        """`query_and_group` at up to eight radii, which share one search structure.

        `k` and `min_radii` have a value for each radius, or one for all.
        """
        outer = several(radii, "radii")
        if not 1 <= len(outer) <= MAX_SCALES:
            raise ValueError(f"radii has {len(outer)} values, but needs from 1 to {MAX_SCALES}")
        inner, each_k = several(min_radii, "min_radii", len(outer)), several(k, "k", len(outer))
        rings: tuple[float, ...] = ()
        slots: tuple[int, ...] = ()
        for scale, radius in enumerate(outer):
            rings += number(radius, "radii"), number(inner[scale], "min_radii")
            slots += (count(each_k[scale], "k"),)
        results = self._group_scales(
            points,
            queries,
            features,
            slots,
            rings,
            (bool(divide_by_radius), bool(features_only), bool(dilated), bool(pad_with_none)),
            channels_first,
            origin,
            offsets,
            query_offsets,
        )
        return list(map(Groups, results[0::3], results[1::3], results[2::3]))

    def _group_scales(
        self,
        points: Any,
        queries: Any,
        features: Any,
        slots: Sequence[int],
        rings: Sequence[float],
        flags: tuple[bool, bool, bool, bool],
        channels_first: bool,
        origin: Any,
        offsets: Any,
        query_offsets: Any,
    ) -> Sequence[Any]:
        points = self._array(points, "points", POINTS)
        queries = self._array(queries, "queries", POINTS)
        channels, dtype = 0 if flags[1] else 3, points.dtype
        if features is not None:
            features = self._array(features, "features", FLOAT_ROWS)
            channels, dtype = (
                channels + features.shape[-2 if channels_first else -1],
                features.dtype,
            )
        rows = queries.shape[:-1]
        layout = "NC MC CN" if channels_first else "NC MC NC"
        outputs: Outputs = ()
        for k in slots:
            shape = (*rows, k)
            grouped = with_channels(shape, 2, channels, channels_first)
            outputs += ((grouped, dtype), (shape, self._int32), (rows, self._int32))
            layout += " CMK MC M" if channels_first else " MKC MC M"
        return self._run(
            "query_and_group",
            layout,
            (points, queries, features),
            outputs,
            (*flags, *origin_parameters(origin), *rings),
            self._offsets(offsets, "offsets", points),
            self._offsets(query_offsets, "query_offsets", queries),
        )
