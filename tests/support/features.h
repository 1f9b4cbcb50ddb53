/* What the tests of operators on features share. */
#ifndef TESTS_FEATURES_H
#define TESTS_FEATURES_H

#include "sweep.h"

/* Round each vector width, and each multiple of one that a kernel takes at once. */
static const int64_t channel_counts[] = {0, 1, 2, 3, 4, 7, 8, 9, 16, 17, 35, 70, 133};

static inline table random_grouped(rng *source, batch shape, int64_t samples, int64_t channels,
                                   pk_type type) {
    table grouped = random_table(source, shape, samples * channels, type, -9, 9);
    grouped.samples = samples;
    grouped.channels = channels;
    return grouped;
}

/* The gradient of the dot product of `upstream` and forward(features, setting), by central
 * differences, for float64 tables. */
static inline table finite_differences(table (*forward)(const table *features, const void *setting),
                                       table *features, const void *setting,
                                       const table *upstream) {
    const double step = 0x1p-20;
    table gradient = new_table(features->batch, features->channels, PK_FLOAT64);
    gradient.tolerance = 1e-6;
    for (int64_t i = 0; i < element_count(features); i++) {
        const double value = features->values[i];
        features->values[i] = value + step;
        table above = forward(features, setting);
        features->values[i] = value - step;
        table below = forward(features, setting);
        features->values[i] = value;
        for (int64_t j = 0; j < element_count(upstream); j++)
            gradient.values[i] +=
                upstream->values[j] * (above.values[j] - below.values[j]) / (2 * step);
    }
    return gradient;
}

#endif
