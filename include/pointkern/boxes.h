/* Overlap between boxes, and non-maximum suppression. pk_boxes() describes a box's fields. A box
 * with a field that is not finite in float32, or with a negative size, is invalid. */
#ifndef POINTKERN_BOXES_H
#define POINTKERN_BOXES_H

#include "context.h"
#include "view.h"

typedef enum pk_overlap_measure {
    PK_OVERLAP_IOU = 0,      /* intersection over union */
    PK_OVERLAP_INTERSECTION, /* the area or volume itself */
    PK_OVERLAP_OVER_FIRST,   /* intersection over the first box's area or volume */
} pk_overlap_measure;

typedef struct pk_overlap_options {
    pk_overlap_measure measure;
    /* Compare volumes instead of areas seen from above (BEV). Each input then needs a z_origin,
     * and the two may differ. */
    bool by_volume;
    int64_t reserved[4];
} pk_overlap_options;

/* The overlap of every box of `first` with every box of the same cloud of `second`.
 *
 * IoU lies in [0, 1], and is within 1e-5 of the true value for side ratios up to 100 and |yaw| up
 * to 100, at any distance from the origin. Identical boxes give exactly 1. Boxes that lie apart
 * give exactly 0, as does a box that is invalid or has no area or volume.
 *
 *   overlaps  (first, boxes in a cloud of second), of any floating-point type. If `second` is
 *             ragged, any width that holds its largest cloud; spare columns hold 0. */
PK_API pk_status pk_box_overlap(pk_context *context, pk_view first, pk_view second,
                                const pk_overlap_options *options, pk_view overlaps);

/* The overlap of each row of `first` with the same row of `second`, with the bits that
 * pk_box_overlap() gives.
 *
 *   overlaps  (pairs, 1), of any floating-point type */
PK_API pk_status pk_box_overlap_pairs(pk_context *context, pk_view first, pk_view second,
                                      const pk_overlap_options *options, pk_view overlaps);

/* The gradient of pk_box_overlap_pairs() with the same options, so of IoU by default.
 *
 * It is 0 for a pair whose overlap is 0, and for z and dz unless by volume. Where two faces
 * coincide it is the mean of the two one-sided derivatives, so identical boxes give 0.
 *
 *   overlap_gradients  (pairs, 1): the loss's derivative by each pair's overlap
 *   first_gradients    (pairs, 7), optional: its derivative by x y z dx dy dz yaw
 *   second_gradients   (pairs, 7), optional
 *
 * Each may have any floating-point type. */
PK_API pk_status pk_box_overlap_pairs_gradient(pk_context *context, pk_view first, pk_view second,
                                               pk_view overlap_gradients,
                                               const pk_overlap_options *options,
                                               pk_view first_gradients, pk_view second_gradients);

/* When a kept box suppresses another. An IoU has the bits of pk_box_overlap(kept, other). */
typedef enum pk_nms_measure {
    PK_NMS_BEV = 0,         /* IoU seen from above > threshold */
    PK_NMS_BEV_WITHOUT_YAW, /* the same, with every yaw taken as 0 */
    PK_NMS_VOLUME,          /* IoU by volume > threshold; the boxes need a z_origin */
    PK_NMS_CENTER_DISTANCE, /* dx*dx + dy*dy <= threshold*threshold, in float32 */
} pk_nms_measure;

typedef struct pk_nms_options {
    pk_nms_measure measure;
    /* Above 0, only this many of each cloud's best boxes take part. */
    int64_t max_candidates;
    /* Above 0, each cloud keeps at most this many. */
    int64_t max_kept;
    int64_t reserved[4];
} pk_nms_options;

/* Greedy non-maximum suppression: visits each cloud's boxes from the highest score down, and keeps
 * those that no kept box suppresses. Equal scores go by lowest index. An invalid box, or one with a
 * NaN score, is never kept and is no candidate. `threshold` is an IoU from 0 to 1, or a distance of
 * at least 0.
 *
 *   scores  (boxes, 1), optional, of any floating-point type; without them, row 0 is the best
 *   labels  (boxes, 1), optional, within int32's range: only equal labels suppress each other
 *   kept    (boxes, 1): each cloud's kept rows, best first, untouched past its count. With a cap,
 *           a cloud needs no more rows than the cap.
 *   counts  (clouds, 1) */
PK_API pk_status pk_nms(pk_context *context, pk_view boxes, pk_view scores, pk_view labels,
                        float threshold, const pk_nms_options *options, pk_view kept,
                        pk_view counts);

#endif
