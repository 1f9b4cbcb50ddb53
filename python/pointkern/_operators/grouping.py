"""Moving features between points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Literal, NamedTuple

from pointkern._arguments import (
    ANY_ROWS,
    FLOAT_GROUPS,
    FLOAT_ROWS,
    INTEGER_COLUMN,
    INTEGER_ROWS,
    REDUCTIONS,
    ArrayInput,
    choice,
    count,
)
from pointkern._operators.library import Array, Library, batch_shape, feature_shape, with_channels


class Scattered(NamedTuple, Generic[Array]):
    reduced: Array
    argmax: Array | None


class Grouping(Library[Array]):
    def group(
        self,
        features: ArrayInput,
        indices: ArrayInput,
        *,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Array:
        """The rows of (N, C) features that (M, k) indices name, as (M, k, C); -1 reads zeros.

        With `channels_first`, (C, N) gives (C, M, k). `query_offsets` divides the indices.
        """
        features = self._array(features, "features", ANY_ROWS)
        indices = self._array(indices, "indices", INTEGER_ROWS)
        channels = features.shape[-2 if channels_first else -1]
        grouped: Array = self._run(
            "group",
            "CN MC CMK" if channels_first else "NC MC MKC",
            (features, indices),
            ((with_channels(indices.shape, 2, channels, channels_first), features.dtype),),
            (),
            self._offsets(offsets, "offsets", features),
            self._offsets(query_offsets, "query_offsets", indices),
        )[0]
        return grouped

    def gather(
        self,
        features: ArrayInput,
        indices: ArrayInput,
        *,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Array:
        """The rows of (N, C) features that (M,) indices name, as (M, C); -1 reads zeros.

        With `channels_first`, (C, N) gives (C, M). `query_offsets` divides the indices.
        """
        features = self._array(features, "features", ANY_ROWS)
        indices = self._array(indices, "indices", INTEGER_COLUMN)
        channels = features.shape[-2 if channels_first else -1]
        gathered: Array = self._run(
            "group",
            "CN M CM" if channels_first else "NC M MC",
            (features, indices),
            ((with_channels(indices.shape, 1, channels, channels_first), features.dtype),),
            (),
            self._offsets(offsets, "offsets", features),
            self._offsets(query_offsets, "query_offsets", indices, 1),
        )[0]
        return gathered

    def group_gradient(
        self,
        grouped_gradient: ArrayInput,
        indices: ArrayInput,
        shape: Sequence[int],
        *,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Array:
        """The gradient of `group` for features of this shape: the sum of each row's slots."""
        grouped_gradient = self._array(grouped_gradient, "grouped_gradient", FLOAT_GROUPS)
        indices = self._array(indices, "indices", INTEGER_ROWS)
        gradient: Array = self._run(
            "group_gradient",
            "CMK MC CN" if channels_first else "MKC MC NC",
            (grouped_gradient, indices),
            ((feature_shape(shape, "shape"), grouped_gradient.dtype),),
            (),
            self._offsets(offsets, "offsets"),
            self._offsets(query_offsets, "query_offsets", indices),
        )[0]
        return gradient

    def interpolate(
        self,
        features: ArrayInput,
        indices: ArrayInput,
        weights: ArrayInput,
        *,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Array:
        """Weighted sums of the rows of (N, C) features, as (M, C).

        `indices` and `weights` are (M, k). Weights are not normalized, and index -1 adds nothing.
        With `channels_first`, (C, N) gives (C, M).
        """
        features = self._array(features, "features", FLOAT_ROWS)
        indices = self._array(indices, "indices", INTEGER_ROWS)
        channels = features.shape[-2 if channels_first else -1]
        interpolated: Array = self._run(
            "interpolate",
            "CN MC MC CM" if channels_first else "NC MC MC MC",
            (features, indices, self._array(weights, "weights", FLOAT_ROWS)),
            ((with_channels(indices.shape[:-1], 1, channels, channels_first), features.dtype),),
            (),
            self._offsets(offsets, "offsets", features),
            self._offsets(query_offsets, "query_offsets", indices),
        )[0]
        return interpolated

    def interpolate_gradient(
        self,
        interpolated_gradient: ArrayInput,
        indices: ArrayInput,
        weights: ArrayInput,
        shape: Sequence[int],
        *,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        query_offsets: ArrayInput | None = None,
    ) -> Array:
        """The gradient of `interpolate` for features of this shape."""
        source = self._array(interpolated_gradient, "interpolated_gradient", FLOAT_ROWS)
        indices = self._array(indices, "indices", INTEGER_ROWS)
        gradient: Array = self._run(
            "interpolate_gradient",
            "CM MC MC CN" if channels_first else "MC MC MC NC",
            (source, indices, self._array(weights, "weights", FLOAT_ROWS)),
            ((feature_shape(shape, "shape"), source.dtype),),
            (),
            self._offsets(offsets, "offsets"),
            self._offsets(query_offsets, "query_offsets", indices),
        )[0]
        return gradient

    def scatter(
        self,
        features: ArrayInput,
        voxel_numbers: ArrayInput,
        voxel_count: int,
        reduction: Literal["sum", "mean", "max"],
        *,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        voxel_offsets: ArrayInput | None = None,
    ) -> Scattered[Array]:
        """The sum, mean or maximum of the features in each voxel; an empty voxel gives zeros.

        Args:
            features: (N, C), or with `channels_first` (C, N).
            voxel_numbers: (N,): a voxel of the point's own cloud, or -1 to drop the point.
            voxel_count: V, the voxels of each cloud; with `voxel_offsets`, those of all clouds.

        Returns:
            reduced (V, C) or (C, V), after a batch axis for a batch without `voxel_offsets`. For
            "max" also argmax, of the same shape: the lowest point with the maximum, or -1.
        """
        features = self._array(features, "features", FLOAT_ROWS)
        offsets = self._offsets(offsets, "offsets", features)
        clouds = batch_shape(features, offsets) if voxel_offsets is None else ()
        rows = (*clouds, count(voxel_count, "voxel_count", 0))
        shape = with_channels(rows, 1, features.shape[-2 if channels_first else -1], channels_first)
        code = choice(reduction, "reduction", REDUCTIONS)
        reduced, argmax = self._run(
            "scatter",
            "CN N CM CM" if channels_first else "NC N MC MC",
            (features, self._array(voxel_numbers, "voxel_numbers", INTEGER_COLUMN)),
            ((shape, features.dtype), (shape, self._int32) if reduction == "max" else None),
            (code,),
            offsets,
            self._offsets(voxel_offsets, "voxel_offsets"),
        )
        return Scattered(reduced, argmax)

    def scatter_gradient(
        self,
        reduced_gradient: ArrayInput,
        voxel_numbers: ArrayInput,
        reduction: Literal["sum", "mean", "max"],
        *,
        argmax: ArrayInput | None = None,
        channels_first: bool = False,
        offsets: ArrayInput | None = None,
        voxel_offsets: ArrayInput | None = None,
    ) -> Array:
        """The gradient of `scatter` for its features. "max" needs the argmax that it returned."""
        source = self._array(reduced_gradient, "reduced_gradient", FLOAT_ROWS)
        numbers = self._array(voxel_numbers, "voxel_numbers", INTEGER_COLUMN)
        winners: Any = None if argmax is None else self._array(argmax, "argmax", INTEGER_ROWS)
        channels = source.shape[-2 if channels_first else -1]
        gradient: Array = self._run(
            "scatter_gradient",
            "CM N CM CN" if channels_first else "MC N MC NC",
            (source, numbers, winners),
            ((with_channels(numbers.shape, 1, channels, channels_first), source.dtype),),
            (choice(reduction, "reduction", REDUCTIONS),),
            self._offsets(offsets, "offsets", numbers, 1),
            self._offsets(voxel_offsets, "voxel_offsets", source),
        )[0]
        return gradient
