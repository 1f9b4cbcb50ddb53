/* Ball query and grouping in one call: the front of a PointNet++ set-abstraction layer. */
#ifndef POINTKERN_QUERY_AND_GROUP_H
#define POINTKERN_QUERY_AND_GROUP_H

#include "context.h"
#include "view.h"

#define PK_MAX_GROUP_SCALES 8

/* One radius, with its options and its outputs. */
typedef struct pk_group_scale {
    float radius;
    int64_t k;

    /* As in pk_ball_query_options. */
    float min_radius;
    bool dilated, pad_with_none;

    bool divide_by_radius; /* the relative coordinates */
    bool features_only;    /* leave the relative coordinates out of `grouped` */

    /* (queries, k, 3 + channels), in any order of axes: each neighbor's x, y, z less the query's,
     * and then its features. Index -1 gives zeros. It has the features' type, or without features
     * any floating-point type. pk_channels_first() gives mmcv's (B, 3 + C, M, K). */
    pk_view grouped;
    pk_view indices; /* (queries, k), optional: as from pk_ball_query(), for pk_group_gradient() */
    pk_view counts;  /* (queries, 1), optional */

    int64_t reserved[4];
} pk_group_scale;

typedef struct pk_query_and_group_options {
    /* As in pk_ball_query_options. */
    const double *origin;
    int64_t reserved[4];
} pk_query_and_group_options;

/* Finds and groups the neighbors of each query at every scale, from one search structure.
 *
 *   features  (points, channels), optional, of any floating-point type
 *   scales    from 1 to PK_MAX_GROUP_SCALES of them */
PK_API pk_status pk_query_and_group(pk_context *context, pk_view points, pk_view queries,
                                    pk_view features, const pk_query_and_group_options *options,
                                    const pk_group_scale *scales, int64_t scale_count);

#endif
