"""Farthest point sampling, and the selection of a row's smallest values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

from pointkern._arguments import (
    FLOAT_ROWS,
    INTEGER_COLUMN,
    POINTS,
    ArrayInput,
    count,
    origin_parameters,
    several,
)
from pointkern._operators.library import Array, Library, batch_shape, cloud_count


class Selection(NamedTuple, Generic[Array]):
    positions: Array
    values: Array


class Sampling(Library[Array]):
    def farthest_point_sample(
        self,
        points: ArrayInput,
        samples: int | Sequence[int],
        *,
        starts: ArrayInput | None = None,
        origin: ArrayInput | None = None,
        offsets: ArrayInput | None = None,
    ) -> Array:
        """Picks, again and again, the point farthest from all earlier picks.

        Args:
            points: (N, 3+).
            samples: How many to pick from each cloud, or a list with a number for each.
            starts: The first pick, or one for each cloud; by default the first finite point.
            origin: Subtracted from float64 coordinates; by default the first finite point.

        Returns:
            Indices in pick order, with no repeats, and -1 once the points run out: (samples,),
            or (B, samples) for a batch of either sort. For a list, all clouds' picks in a row.
        """
        points = self._array(points, "points", POINTS)
        parameters = origin_parameters(origin)
        return self._sample(
            "farthest_point_sample", "NC R M", points, samples, starts, offsets, parameters
        )

    def farthest_feature_sample(
        self,
        features: ArrayInput,
        samples: int | Sequence[int],
        *,
        starts: ArrayInput | None = None,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
    ) -> Array:
        """`farthest_point_sample` over all channels of (N, C) features, or of (C, N): F-FPS."""
        features = self._array(features, "features", FLOAT_ROWS)
        layout = "CN R M" if channels_first else "NC R M"
        return self._sample("farthest_feature_sample", layout, features, samples, starts, offsets)

    def farthest_matrix_sample(
        self,
        distances: ArrayInput,
        samples: int | Sequence[int],
        *,
        starts: ArrayInput | None = None,
        offsets: ArrayInput | None = None,
    ) -> Array:
        """`farthest_point_sample` over (N, N) distances, of which row i holds those from point i.

        A ragged batch has at least as many columns as its largest cloud has rows.
        """
        distances = self._array(distances, "distances", FLOAT_ROWS)
        return self._sample("farthest_matrix_sample", "NC R M", distances, samples, starts, offsets)

    def _sample(
        self,
        name: str,
        layout: str,
        source: Any,
        samples: Any,
        starts: Any,
        offsets: Any,
        parameters: tuple[float, ...] = (),
    ) -> Array:
        offsets = self._offsets(offsets, "offsets", source)
        if starts is not None:
            if not isinstance(starts, Sequence) and getattr(starts, "ndim", 0) == 0:
                starts = [count(starts, "starts", -1)] * cloud_count(source, offsets)
            starts = self._array(starts, "starts", INTEGER_COLUMN)
        if type(samples) is int or not (
            isinstance(samples, Sequence) or getattr(samples, "ndim", 0) > 0
        ):
            shape, pick_offsets = (
                (*batch_shape(source, offsets), count(samples, "samples", 0)),
                None,
            )
        else:
            ends = [0]
            for picks in several(samples, "samples", cloud_count(source, offsets)):
                ends.append(ends[-1] + count(picks, "samples", 0))
            shape, pick_offsets = (ends[-1],), self._offsets(ends, "samples")
        outputs = ((shape, self._int32),)
        indices: Array = self._run(
            name, layout, (source, starts), outputs, parameters, offsets, pick_offsets
        )[0]
        return indices

    def top_k(self, values: ArrayInput, k: int) -> Selection[Array]:
        """The k smallest of each row of (rows, length) values, ascending; NaN is the largest.

        Returns:
            positions and values, both (rows, k). Equal values keep their order, and spare slots
            hold -1 and infinity.
        """
        values = self._array(values, "values", FLOAT_ROWS)
        shape = (*values.shape[:-1], count(k, "k"))
        outputs = ((shape, self._int32), (shape, values.dtype))
        return Selection(*self._run("top_k", "RC RC RC", (values,), outputs))

    def selection_sort(self, values: ArrayInput, k: int) -> Selection[Array]:
        """PointNet++'s SelectionSort of each row of (rows, length) values.

        Returns:
            positions and values, both (rows, length): each whole row after k rounds of "swap the
            leftmost minimum of the rest into place".
        """
        values = self._array(values, "values", FLOAT_ROWS)
        outputs = ((values.shape, self._int32), (values.shape, values.dtype))
        parameters = (count(k, "k"),)
        return Selection(*self._run("selection_sort", "RC RC RC", (values,), outputs, parameters))
