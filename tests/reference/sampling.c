#include "reference.h"

static bool is_finite_row(const table *source, sample_measure by, int64_t cloud, int64_t row) {
    for (int64_t c = 0; c < source->channels && by != BY_MATRIX; c++)
        if (!isfinite(row_at(source, cloud, row)[c]))
            return false;
    return true;
}

static float distance(const table *source, sample_measure by, int64_t cloud, int64_t origin,
                      int64_t from, int64_t to) {
    if (by == BY_MATRIX)
        return (float)row_at(source, cloud, from)[to];
    float sum = 0;
    for (int64_t c = 0; c < source->channels; c++) {
        double zero = source->type == PK_FLOAT64 ? row_at(source, cloud, origin)[c] : 0;
        float difference = (float)(row_at(source, cloud, to)[c] - zero) -
                           (float)(row_at(source, cloud, from)[c] - zero);
        sum += difference * difference;
    }
    return sum;
}

static void sample_cloud(const table *source, sample_measure by, int64_t cloud, int64_t start,
                         table *picks) {
    int64_t rows = rows_of(source->batch, cloud), origin = -1;
    float *nearest = test_memory(rows, sizeof *nearest);
    bool *open = test_memory(rows, sizeof *open);
    for (int64_t i = rows - 1; i >= 0; i--) {
        nearest[i] = INFINITY;
        open[i] = is_finite_row(source, by, cloud, i);
        origin = open[i] ? i : origin;
    }
    int64_t pick = start >= 0 && open[start] ? start : origin;
    for (int64_t count = 0; count < rows_of(picks->batch, cloud); count++) {
        *row_at(picks, cloud, count) = (double)pick;
        int64_t next = -1;
        for (int64_t i = 0; i < rows && pick >= 0; i++) {
            open[i] &= i != pick;
            float d = open[i] ? distance(source, by, cloud, origin, pick, i) : NAN;
            nearest[i] = d < nearest[i] ? d : nearest[i];
            next = open[i] && (next < 0 || nearest[i] > nearest[next]) ? i : next;
        }
        pick = next;
    }
}

table naive_farthest_sample(const table *source, sample_measure by, batch samples,
                            const table *starts) {
    table picks = new_indices(samples, 1);
    for (int64_t cloud = 0; cloud < samples.clouds; cloud++)
        sample_cloud(source, by, cloud, starts ? (int64_t)starts->values[cloud] : -1, &picks);
    return picks;
}
