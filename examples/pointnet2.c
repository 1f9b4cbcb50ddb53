/* The two layers of PointNet++. Set abstraction samples centers and pools each one's neighbors at
 * two radii; feature propagation interpolates the result back onto every point. The learned
 * perceptrons, which would run before the pooling and after the interpolation, are left out. */
#include <math.h>
#include <pointkern/pointkern.h>
#include <stdio.h>
#include <stdlib.h>

#include "scene.h"

enum { POINTS = 16384, CENTERS = 1024, SCALES = 2, K = 32, CHANNELS = 3 + 1, NEAREST = 3 };

static int32_t samples[CENTERS], counts[SCALES][CENTERS], nearest[POINTS][NEAREST];
static float centers[CENTERS][3], grouped[SCALES][CHANNELS][CENTERS][K];
static float pooled[SCALES][CHANNELS][CENTERS];
static float weights[POINTS][NEAREST], propagated[SCALES * CHANNELS][POINTS];

static void check(const pk_context *ctx, pk_status status) {
    if (status != PK_OK) {
        fprintf(stderr, "%s\n", pk_error(ctx));
        exit(1);
    }
}

static float largest(const float *values, int count) {
    float result = values[0];
    for (int i = 1; i < count; i++)
        result = fmaxf(result, values[i]);
    return result;
}

/* Fills `centers` and `pooled`. */
static void abstract_sets(pk_context *ctx, pk_view points, pk_view features) {
    const pk_view picks = pk_array(samples, PK_INT32, CENTERS, 1);
    const pk_view queries = pk_array(centers, PK_FLOAT32, CENTERS, 3);
    check(ctx, pk_farthest_point_sample(ctx, points, NULL, picks));
    check(ctx, pk_group(ctx, points, picks, queries));

    const float radii[SCALES] = {0.8F, 1.6F};
    pk_group_scale scales[SCALES];
    for (int s = 0; s < SCALES; s++)
        scales[s] = (pk_group_scale){
            .radius = radii[s],
            .k = K,
            .divide_by_radius = true,
            .grouped = pk_channels_first(pk_grouped(grouped[s], PK_FLOAT32, CENTERS, K, CHANNELS)),
            .counts = pk_array(counts[s], PK_INT32, CENTERS, 1),
        };
    check(ctx, pk_query_and_group(ctx, points, queries, features, NULL, scales, SCALES));

    for (int s = 0; s < SCALES; s++) {
        double neighbors = 0;
        for (int center = 0; center < CENTERS; center++) {
            neighbors += counts[s][center];
            for (int channel = 0; channel < CHANNELS; channel++)
                pooled[s][channel][center] = largest(grouped[s][channel][center], K);
        }
        printf("radius %.1f m: %d centers with %.1f neighbors each\n", radii[s], CENTERS,
               neighbors / CENTERS);
    }
}

/* Fills `propagated`, weighting each point's three nearest centers by inverse distance. */
static void propagate_features(pk_context *ctx, pk_view points) {
    const pk_view indices = pk_array(nearest, PK_INT32, POINTS, NEAREST);
    const pk_view shares = pk_array(weights, PK_FLOAT32, POINTS, NEAREST);
    check(ctx, pk_nearest_neighbors(ctx, pk_array(centers, PK_FLOAT32, CENTERS, 3), points, NEAREST,
                                    NULL, indices, shares));
    for (int point = 0; point < POINTS; point++) { /* from squared distances to weights */
        float *weight = weights[point], total = 0;
        for (int i = 0; i < NEAREST; i++) {
            weight[i] = 1 / (sqrtf(weight[i]) + 1e-8F);
            total += weight[i];
        }
        for (int i = 0; i < NEAREST; i++)
            weight[i] /= total;
    }
    const pk_view from =
        pk_channels_first(pk_array(pooled, PK_FLOAT32, CENTERS, SCALES * CHANNELS));
    const pk_view to =
        pk_channels_first(pk_array(propagated, PK_FLOAT32, POINTS, SCALES * CHANNELS));
    check(ctx, pk_interpolate(ctx, from, indices, shares, to));
    printf("%d features propagated to %d points\n", SCALES * CHANNELS, POINTS);
}

int main(void) {
    pk_context *ctx = NULL;
    check(NULL, pk_create(NULL, &ctx));
    frame street;
    if (!simulate_street(1, &street))
        return 1;

    /* A long row stride thins the frame without a copy. The one feature is the intensity. */
    const int64_t stride = street.point_count / POINTS * street.columns * (int64_t)sizeof(float);
    pk_view points = pk_points(street.points, POINTS, stride);
    pk_view intensities = pk_array(street.points + 3, PK_FLOAT32, POINTS, 1);
    intensities.row_stride = stride;

    abstract_sets(ctx, points, intensities);
    propagate_features(ctx, points);

    /* A point that is itself a center gets that center's features back. */
    float error = 0;
    for (int center = 0; center < CENTERS; center++)
        error = fmaxf(error, fabsf(propagated[0][samples[center]] - pooled[0][0][center]));
    printf("largest error at the centers: %.1e\n", error);

    free_frame(&street);
    pk_destroy(ctx);
    return error < 1e-5F ? 0 : 1;
}
