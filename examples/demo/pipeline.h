/* The geometry of a LiDAR detector, with jittered labels in place of a network's proposals. */
#ifndef DEMO_PIPELINE_H
#define DEMO_PIPELINE_H

#include <pointkern/pointkern.h>

#include "scene.h"

enum { SAMPLES = 4096, NEIGHBORS = 32, PROPOSALS_PER_LABEL = 40, MAX_KEPT = 500, ROI_POINTS = 512 };

#define BALL_RADIUS 0.8F
#define NMS_THRESHOLD 0.1F

typedef enum stage {
    VOXEL_KEYS,
    UNIQUE_VOXELS,
    SAMPLING,
    GATHER_CENTERS,
    BALL_QUERY,
    GROUPING,
    POINTS_IN_LABELS, /* this and the rest need labels */
    NMS,
    GATHER_KEPT,
    IOU,
    ROI_POOLING,
    STAGES
} stage;

/* Every array that a stage writes. They all lie in `memory`, which comes from malloc. */
typedef struct detection {
    char *memory;
    int32_t *keys, voxel_count;
    int64_t sample_count;
    int32_t *samples, *neighbors, *neighbor_counts;
    float *centers, *grouped;

    int32_t *points_per_label;
    int64_t proposal_count;
    float *proposals, *scores;
    int32_t *kept, kept_count;
    float *kept_boxes, *ious, *pooled;
    int32_t *empty;

    double milliseconds[STAGES];
} detection;

/* Allocates the arrays and makes the proposals. False if memory runs out. */
bool prepare_detection(const frame *input, detection *result);

/* Allocates nothing itself. */
pk_status run_pipeline(pk_context *ctx, const frame *input, detection *result);

#endif
