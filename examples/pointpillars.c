/* The front end of PointPillars: a LiDAR frame becomes pillars of decorated points, and then the
 * bird's-eye image that a 2D network reads. A plain maximum stands in for the learned encoder. */
#include <pointkern/pointkern.h>
#include <stdio.h>
#include <stdlib.h>

#include "scene.h"

enum { MAX_PILLARS = 16000, MAX_POINTS = 32, COLUMNS = 4, FEATURES = 9 };

static float pillars[MAX_PILLARS][MAX_POINTS][COLUMNS], means[MAX_PILLARS][COLUMNS];
static int32_t cells[MAX_PILLARS][3], point_counts[MAX_PILLARS];
static float features[MAX_PILLARS * MAX_POINTS][FEATURES];
static int32_t pixels[MAX_PILLARS * MAX_POINTS];

/* KITTI's settings. One cell spans the whole height, which makes it a pillar. */
static const pk_voxel_grid grid = {
    .size = {0.16, 0.16, 4}, .min = {0, -39.68, -3}, .max = {69.12, 39.68, 1}};

static void check(const pk_context *ctx, pk_status status) {
    if (status != PK_OK) {
        fprintf(stderr, "%s\n", pk_error(ctx));
        exit(1);
    }
}

/* A point, its offset from its pillar's mean, and its offset from the pillar's center. */
static void decorate(int pillar, int slot, float *feature) {
    const float *point = pillars[pillar][slot];
    for (int i = 0; i < COLUMNS; i++)
        *feature++ = point[i];
    for (int axis = 0; axis < 3; axis++)
        *feature++ = point[axis] - means[pillar][axis];
    for (int axis = 0; axis < 2; axis++)
        *feature++ =
            point[axis] - (float)(grid.min[axis] + (cells[pillar][axis] + 0.5) * grid.size[axis]);
}

int main(void) {
    pk_context *ctx = NULL;
    check(NULL, pk_create(NULL, &ctx));
    frame street;
    if (!simulate_street(1, &street))
        return 1;

    int32_t pillar_count = 0, dropped[3] = {0};
    const pk_voxelize_outputs outputs = {
        .voxel_counts = pk_array(&pillar_count, PK_INT32, 1, 1),
        .voxels = pk_grouped(pillars, PK_FLOAT32, MAX_PILLARS, MAX_POINTS, COLUMNS),
        .means = pk_array(means, PK_FLOAT32, MAX_PILLARS, COLUMNS),
        .cells = pk_array(cells, PK_INT32, MAX_PILLARS, 3),
        .point_counts = pk_array(point_counts, PK_INT32, MAX_PILLARS, 1),
        .dropped = pk_array(dropped, PK_INT32, 1, 3),
    };
    const pk_view points = pk_array(street.points, PK_FLOAT32, street.point_count, COLUMNS);
    check(ctx, pk_voxelize(ctx, points, &grid, MAX_POINTS, MAX_PILLARS, &outputs));
    printf("%d points make %d pillars\n", (int)street.point_count, pillar_count);
    printf("dropped: %d out of range, %d by the pillar cap, %d by the point cap\n", dropped[0],
           dropped[1], dropped[2]);

    int64_t shape[3];
    check(ctx, pk_voxel_grid_shape(ctx, &grid, shape, NULL));
    const int width = (int)shape[0], height = (int)shape[1];
    int kept = 0;
    for (int pillar = 0; pillar < pillar_count; pillar++) {
        for (int slot = 0; slot < point_counts[pillar]; slot++) {
            decorate(pillar, slot, features[kept]);
            pixels[kept++] = cells[pillar][1] * width + cells[pillar][0];
        }
    }

    /* One scatter pools each pillar and puts it in its place, as (features, height, width). */
    float *image = malloc(sizeof(float) * FEATURES * width * height);
    const pk_view canvas = pk_channels_first(pk_array(image, PK_FLOAT32, width * height, FEATURES));
    check(ctx, pk_scatter(ctx, pk_array(features, PK_FLOAT32, kept, FEATURES),
                          pk_array(pixels, PK_INT32, kept, 1), PK_REDUCE_MAX, canvas, pk_none()));
    int filled = 0;
    for (int pixel = 0; pixel < width * height; pixel++)
        filled += image[pixel] > 0; /* the first feature is x, which is positive in this range */
    printf("%d points fill %d pixels of a %d x %d x %d image\n", kept, filled, FEATURES, height,
           width);

    free(image);
    free_frame(&street);
    pk_destroy(ctx);
    return filled == pillar_count ? 0 : 1;
}
