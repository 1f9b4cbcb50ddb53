#include "support/sweep.h"

static table naive(const table *features, const table *indices) {
    table grouped =
        new_grouped(indices->batch, indices->channels, features->channels, features->type);
    for (int64_t cloud = 0; cloud < indices->batch.clouds; cloud++) {
        for (int64_t slot = 0; slot < rows_of(indices->batch, cloud) * indices->channels; slot++) {
            int64_t index = (int64_t)row_at(indices, cloud, 0)[slot];
            for (int64_t c = 0; c < features->channels && index >= 0; c++)
                row_at(&grouped, cloud, 0)[slot * features->channels + c] =
                    row_at(features, cloud, index)[c];
        }
    }
    return grouped;
}

static void check(table features, table indices) {
    table expected = naive(&features, &indices);
    FOR_EACH_RUN (run)
        expect_outputs(&run, pk_group(run.ctx, input(&run, &features), input(&run, &indices),
                                      output(&run, &expected)));
}

Test(group, matches_the_reference) {
    static const int64_t sizes[] = {0, 1, 3, 4, 7, 8, 9, 16, 17, 35};
    FOR_EACH_FORM (form) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            batch points = batch_for(&form, 50, 0);
            check(random_table(&form.random, points, sizes[i], form.type, -9, 9),
                  random_indices(&form.random, batch_for(&form, 11, 1),
                                 sizes[(i + form.step) % LENGTH(sizes)], points));
        }
    }
}

Test(group, refuses_an_index_outside_its_cloud) {
    table features = new_table(fixed_batch(2, 5), 2, PK_FLOAT32);
    table indices = new_indices(fixed_batch(2, 20), 3), grouped = naive(&features, &indices);
    row_at(&indices, 1, 7)[2] = 5;
    FOR_EACH_RUN (run)
        expect_refusal(&run,
                       pk_group(run.ctx, input(&run, &features), input(&run, &indices),
                                output(&run, &grouped)),
                       "indices has 5 in row 27, column 2");
}
