/* A ROS node's inner loop: each PointCloud2 is read in place, thinned to one point a voxel, and
 * searched for what stands in the vehicle's way. All memory is set aside before the first frame. */
#include <pointkern/pointkern.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scene.h"

/* The Velodyne driver's layout: float32 x, y, z and intensity, a uint16 ring and a float32 time. */
enum { X_OFFSET = 0, POINT_STEP = 22 };
enum { MAX_POINTS = 150000, MAX_VOXELS = 60000, FRAMES = 5 };

/* What we need of sensor_msgs/PointCloud2. */
typedef struct message {
    uint32_t height, width;
    uint8_t *data;
} message;

typedef struct findings {
    float thinned[MAX_VOXELS][4];
    int32_t voxel_count, obstacle_count;
} findings;

static const pk_voxel_grid grid = {
    .size = {0.2, 0.2, 0.2}, .min = {-50, -50, -3}, .max = {50, 50, 2}};

/* 30 m ahead and 6 m wide, from just above the road. */
static const float corridor[7] = {17, 0, -1.4F, 30, 6, 2.5F, 0};

static void check(pk_context *const *ctx, pk_status status) {
    if (status != PK_OK) {
        fprintf(stderr, "%s\n", pk_error(*ctx));
        exit(1);
    }
}

static void process(pk_context *ctx, const message *cloud, findings *found) {
    pk_view points =
        pk_array(cloud->data + X_OFFSET, PK_FLOAT32, (int64_t)cloud->height * cloud->width, 4);
    points.row_stride = POINT_STEP;
    const pk_voxelize_outputs outputs = {
        .voxel_counts = pk_array(&found->voxel_count, PK_INT32, 1, 1),
        .means = pk_array(found->thinned, PK_FLOAT32, MAX_VOXELS, 4)};
    check(&ctx, pk_voxelize(ctx, points, &grid, 16, MAX_VOXELS, &outputs));
    check(&ctx, pk_points_in_boxes(ctx, pk_array(found->thinned, PK_FLOAT32, found->voxel_count, 4),
                                   pk_boxes(corridor, 1, PK_Z_BOTTOM), pk_none(), pk_none(),
                                   pk_array(&found->obstacle_count, PK_INT32, 1, 1)));
}

/* Stands in for the driver. */
static void receive(uint64_t number, message *cloud) {
    frame street;
    if (!simulate_street(number, &street) || street.point_count > MAX_POINTS)
        exit(1);
    cloud->width = (uint32_t)street.point_count;
    for (int64_t i = 0; i < street.point_count; i++)
        memcpy(cloud->data + i * POINT_STEP + X_OFFSET, street.points + 4 * i, sizeof(float[4]));
    free_frame(&street);
}

int main(void) {
    static uint8_t buffer[MAX_POINTS * POINT_STEP];
    static findings found;
    message cloud = {.height = 1, .width = MAX_POINTS, .data = buffer};

    /* A context that measures touches no data, so each count keeps the largest value it may have.
     */
    pk_context *ctx = NULL;
    check(&ctx, pk_create(&(pk_context_options){.threads = 1, .measure = true}, &ctx));
    found.voxel_count = MAX_VOXELS;
    process(ctx, &cloud, &found);
    pk_context_options options = {.threads = 1, .arena_size = pk_arena_size(ctx)};
    pk_destroy(ctx);

    options.arena = malloc(options.arena_size);
    check(&ctx, pk_create(&options, &ctx));
    printf("an arena of %zu KB serves frames of up to %d points\n", options.arena_size / 1000,
           MAX_POINTS);
    for (int number = 1; number <= FRAMES; number++) {
        receive((uint64_t)number, &cloud);
        process(ctx, &cloud, &found);
        printf("frame %d: %u points, %d voxels, %d of them in the way\n", number, cloud.width,
               found.voxel_count, found.obstacle_count);
    }
    pk_destroy(ctx);
    free(options.arena);
    return found.voxel_count > 0 ? 0 : 1;
}
