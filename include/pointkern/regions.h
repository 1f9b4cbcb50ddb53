/* The points inside boxes. `points` and `boxes` have the same number of clouds, and the boxes need
 * a z origin.
 *
 * In a box's own frame a point is inside when |x| < dx / 2, |y| < dy / 2 and z lies between the
 * bottom and top faces, both included. A box with a field that is not finite, or a negative size,
 * contains nothing. */
#ifndef POINTKERN_REGIONS_H
#define POINTKERN_REGIONS_H

#include "context.h"
#include "view.h"

/* Each output is optional.
 *
 *   lowest_boxes  (points, 1): the lowest box that contains the point, or -1
 *   mask          (points, boxes), uint8, int32 or int64: 1 where the box contains the point, else
 *                 0. Column j is box j of the point's own cloud. For ragged boxes it is at least as
 *                 wide as the most boxes of any cloud, and columns past a cloud's boxes are 0.
 *   counts        (boxes, 1): the points in the box, whether or not a lower box has them too */
PK_API pk_status pk_points_in_boxes(pk_context *context, pk_view points, pk_view boxes,
                                    pk_view lowest_boxes, pk_view mask, pk_view counts);

typedef struct pk_roi_point_pool_options {
    /* Added to each box's dx, dy and dz, half on each side, whatever its z origin: OpenPCDet's
     * pool_extra_width. A negative value shrinks the boxes. */
    float enlarge[3];
    int64_t reserved[4];
} pk_roi_point_pool_options;

/* For each box, the first `samples` points inside it, by index. With fewer, slot j takes point
 * j mod count of them. A slot holds the point's own x, y, z and then its features; an empty box
 * gives zeros.
 *
 *   features  (points, channels), optional, of the points' type
 *   pooled    (boxes, samples, 3 + channels), of the points' type
 *   empty     (boxes, 1), optional: 1 for a box with no point, else 0
 *   indices   (boxes, samples), optional: the point in each slot, or -1; pk_group_gradient() takes
 *             these */
PK_API pk_status pk_roi_point_pool(pk_context *context, pk_view points, pk_view features,
                                   pk_view boxes, int64_t samples,
                                   const pk_roi_point_pool_options *options, pk_view pooled,
                                   pk_view empty, pk_view indices);

typedef struct pk_roi_aware_pool_options {
    /* Above 0, a cell keeps only this many points, the first by index. mmcv and OpenPCDet keep
     * max_pts_per_voxel - 1, which is 127 by default. */
    int64_t points_per_cell;
    int64_t reserved[4];
} pk_roi_aware_pool_options;

/* Divides each box into cells[0] x cells[1] x cells[2] equal cells along its own x, y and z, and
 * takes the maximum, mean or sum of the features in each. Cell (i, j, k) is sample
 * (i * cells[1] + j) * cells[2] + k, and a box has at most 2^31 - 1 of them. A cell with no point
 * gives zeros. A maximum ignores NaN, so a channel that has only NaN gives zero too.
 *
 *   features  (points, channels), of any floating-point type
 *   pooled    (boxes, cells, channels), of the features' type
 *   argmax    (boxes, cells, channels), optional, for PK_REDUCE_MAX only: the lowest point that
 *             holds the maximum, or -1 if none does */
PK_API pk_status pk_roi_aware_pool(pk_context *context, pk_view points, pk_view features,
                                   pk_view boxes, const int64_t cells[3], pk_reduction reduction,
                                   const pk_roi_aware_pool_options *options, pk_view pooled,
                                   pk_view argmax);

/* Writes each point the sum, over the boxes in ascending order, of the gradient of the cell that
 * kept it: whole for a sum, over the cell's count for a mean, and for a maximum only in the
 * channels where `argmax` names the point. The points, boxes, parameters and options are those
 * given to pk_roi_aware_pool().
 *
 *   pooled_gradient   (boxes, cells, channels)
 *   argmax            (boxes, cells, channels), from pk_roi_aware_pool(), for PK_REDUCE_MAX; else
 *                     pk_none()
 *   feature_gradient  (points, channels), of the same type */
PK_API pk_status pk_roi_aware_pool_gradient(pk_context *context, pk_view pooled_gradient,
                                            pk_view points, pk_view boxes, pk_view argmax,
                                            const int64_t cells[3], pk_reduction reduction,
                                            const pk_roi_aware_pool_options *options,
                                            pk_view feature_gradient);

#endif
