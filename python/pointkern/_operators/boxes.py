"""Overlap between boxes, and non-maximum suppression."""

from __future__ import annotations

from typing import Any, Generic, Literal, NamedTuple, TypeAlias

from pointkern._arguments import (
    BOXES,
    FLOAT_COLUMN,
    INTEGER_COLUMN,
    Z_ORIGINS,
    ArrayInput,
    ZOrigin,
    choice,
    count,
    number,
)
from pointkern._operators.library import Array, Library, cloud_count, largest_cloud

OverlapMeasure: TypeAlias = Literal["iou", "intersection", "over_first"]

OVERLAP_MEASURES = {"iou": 0, "intersection": 1, "over_first": 2}
NMS_MEASURES = {"bev": 0, "bev_without_yaw": 1, "volume": 2, "center_distance": 3}


class BoxGradients(NamedTuple, Generic[Array]):
    first: Array
    second: Array


class Kept(NamedTuple, Generic[Array]):
    indices: Array
    offsets: Array


def z_code(z_origin: Any, matters: bool) -> int:
    return 0 if z_origin is None and not matters else choice(z_origin, "z_origin", Z_ORIGINS)


def overlap_parameters(measure: Any, by_volume: bool, z_origin: Any) -> tuple[float, ...]:
    is_pair = isinstance(z_origin, tuple) and len(z_origin) == 2
    first, second = z_origin if is_pair else (z_origin, z_origin)
    code = choice(measure, "measure", OVERLAP_MEASURES)
    return z_code(first, by_volume), z_code(second, by_volume), code, bool(by_volume)


class Boxes(Library[Array]):
    def box_overlap(
        self,
        first: ArrayInput,
        second: ArrayInput,
        *,
        measure: OverlapMeasure = "iou",
        by_volume: bool = False,
        z_origin: ZOrigin | tuple[ZOrigin, ZOrigin] | None = None,
        offsets: ArrayInput | None = None,
        second_offsets: ArrayInput | None = None,
    ) -> Array:
        """The overlap of each of (N, 7+) boxes with each of (M, 7+), as float32 (N, M).

        A box is x, y, z, dx, dy, dz, yaw. With `second_offsets`, M is the size of the largest
        cloud, and spare columns hold 0.

        Args:
            measure: IoU, the intersection itself, or the intersection over the first box.
            by_volume: Compare volumes instead of areas seen from above.
            z_origin: What z is, for both inputs or for each. Required with `by_volume`.
        """
        first, second = self._array(first, "first", BOXES), self._array(second, "second", BOXES)
        second_offsets = self._offsets(second_offsets, "second_offsets", second)
        overlaps: Array = self._run(
            "box_overlap",
            "NC MC NC",
            (first, second),
            (((*first.shape[:-1], largest_cloud(second, second_offsets)), self._float32),),
            overlap_parameters(measure, by_volume, z_origin),
            self._offsets(offsets, "offsets", first),
            second_offsets,
        )[0]
        return overlaps

    def box_overlap_pairs(
        self,
        first: ArrayInput,
        second: ArrayInput,
        *,
        measure: OverlapMeasure = "iou",
        by_volume: bool = False,
        z_origin: ZOrigin | tuple[ZOrigin, ZOrigin] | None = None,
    ) -> Array:
        """`box_overlap` of each of (N, 7+) boxes with the same row of `second`, as (N,)."""
        first, second = self._array(first, "first", BOXES), self._array(second, "second", BOXES)
        overlaps: Array = self._run(
            "box_overlap_pairs",
            "RC RC R",
            (first, second),
            ((first.shape[:-1], self._float32),),
            overlap_parameters(measure, by_volume, z_origin),
        )[0]
        return overlaps

    def box_overlap_pairs_gradient(
        self,
        first: ArrayInput,
        second: ArrayInput,
        overlap_gradients: ArrayInput,
        *,
        measure: OverlapMeasure = "iou",
        by_volume: bool = False,
        z_origin: ZOrigin | tuple[ZOrigin, ZOrigin] | None = None,
    ) -> BoxGradients[Array]:
        """The gradient of `box_overlap_pairs`, (N, 7) for each input, from that of its result."""
        first, second = self._array(first, "first", BOXES), self._array(second, "second", BOXES)
        gradients = self._run(
            "box_overlap_pairs_gradient",
            "RC RC R RC RC",
            (first, second, self._array(overlap_gradients, "overlap_gradients", FLOAT_COLUMN)),
            (((*first.shape[:-1], 7), first.dtype), ((*second.shape[:-1], 7), second.dtype)),
            overlap_parameters(measure, by_volume, z_origin),
        )
        return BoxGradients(*gradients)

    def nms(
        self,
        boxes: ArrayInput,
        scores: ArrayInput | None,
        threshold: float,
        *,
        labels: ArrayInput | None = None,
        measure: Literal["bev", "bev_without_yaw", "volume", "center_distance"] = "bev",
        z_origin: ZOrigin | None = None,
        max_candidates: int | None = None,
        max_kept: int | None = None,
        offsets: ArrayInput | None = None,
    ) -> Kept[Array]:
        """Greedy non-maximum suppression of (N, 7+) boxes.

        Args:
            scores: (N,), or None if the boxes come best first. Ties go to the lowest index.
            threshold: A box goes when its IoU with a kept box is above this, or for
                "center_distance" when its center is at most this far from one, seen from above.
            labels: (N,): only boxes with equal labels suppress each other.
            z_origin: Required for "volume".
            max_candidates: Only this many of each cloud's best boxes take part.
            max_kept: The most that each cloud keeps.

        Returns:
            indices of the kept boxes, best first. In a batch, `offsets` divides them among the
            clouds.
        """
        boxes = self._array(boxes, "boxes", BOXES)
        offsets = self._offsets(offsets, "offsets", boxes)
        code = choice(measure, "measure", NMS_MEASURES)
        shape = boxes.shape
        total = shape[0] * shape[1] if len(shape) == 3 else shape[0]
        indices, kept_offsets = self._run(
            "nms",
            "NC N N R R",
            (
                boxes,
                None if scores is None else self._array(scores, "scores", FLOAT_COLUMN),
                None if labels is None else self._array(labels, "labels", INTEGER_COLUMN),
            ),
            (((total,), self._int32), ((cloud_count(boxes, offsets) + 1,), self._int64)),
            (
                z_code(z_origin, measure == "volume"),
                number(threshold, "threshold"),
                code,
                0 if max_candidates is None else count(max_candidates, "max_candidates"),
                0 if max_kept is None else count(max_kept, "max_kept"),
            ),
            offsets,
        )
        return Kept(self._trim(kept_offsets, indices)[0], kept_offsets)
