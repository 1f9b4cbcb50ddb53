/* Simulated data for the examples, the tests and the benchmarks. */
#ifndef SCENE_H
#define SCENE_H

#include <stdbool.h>
#include <stdint.h>

#include "random.h"

/* Both arrays come from malloc. */
typedef struct frame {
    float *points; /* rows of `columns` values that begin with x y z */
    int64_t point_count, columns;
    float *boxes; /* rows of x y z dx dy dz yaw, with z at the center */
    int64_t box_count;
} frame;

/* One turn of a 64-beam LiDAR in a street, as rows of x y z intensity, and the cars as boxes.
 * False if memory runs out. */
bool simulate_street(uint64_t seed, frame *street);

void free_frame(frame *data);

/* Stands in for a detector's output: each proposal is one of the objects, moved by a sigma of
 * 0.3 m, 8% in size and 0.1 rad, and scores the higher the less it moved. */
void propose_boxes(rng *source, const float *objects, int64_t object_count, float *proposals,
                   float *scores, int64_t count);

#endif
