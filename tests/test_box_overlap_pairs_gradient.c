#include "reference/reference.h"
#include "support/polygons.h"
#include "support/sweep.h"

/* `left_out` is the side whose gradient is not asked for, or -1. Returns the first's gradient. */
static const double *check(table first, table second, table upstream, pk_overlap_options options,
                           int left_out) {
    table boxes[2] = {first, second}, expected[2];
    for (int side = 0; side < 2; side++) {
        expected[side] = naive_box_overlap_pairs_gradient(boxes, side, &upstream, options);
        double largest = 1;
        for (int64_t i = 0; i < element_count(&first); i++)
            largest = fmax(largest, fabs(expected[side].values[i]));
        expected[side].tolerance = largest * (1e-4 + rounding_of(upstream.type));
    }
    FOR_EACH_RUN (run)
        expect_outputs(&run, pk_box_overlap_pairs_gradient(
                                 run.ctx, input(&run, &first), input(&run, &second),
                                 input(&run, &upstream), &options,
                                 left_out == 0 ? pk_none() : output(&run, &expected[0]),
                                 left_out == 1 ? pk_none() : output(&run, &expected[1])));
    return expected[0].first_result;
}

Test(box_overlap_pairs_gradient, matches_finite_differences) {
    static const int64_t sizes[] = {0, 1, 4, 7, 8, 9, 16, 17, 70};
    FOR_EACH_FORM (form) {
        for (int i = 0; i < LENGTH(sizes) - is_quick(); i++) {
            int turn = i + form.step;
            batch shape = batch_for(&form, sizes[i], 0);
            table first = crowded_boxes(&form.random, shape, form.type, 1);
            table second = crowded_boxes(&form.random, shape, form.type, 1);
            check(first, second, random_table(&form.random, shape, 1, form.type, -2, 2),
                  (pk_overlap_options){.measure = turn % 3, .by_volume = turn % 2}, turn % 5 - 3);
        }
    }
}

Test(box_overlap_pairs_gradient, identical_edge_sharing_and_concentric_boxes) {
    table first =
        centered_boxes(PK_FLOAT32, 5, (double[]){1, 2, 3, 3.9, 1.6, 1.5, 0.7,    // identical
                                                 4, 5, 0, 8,   10,  1,   0,      // two shared edges
                                                 0, 0, 0, 5,   10,  1,   0.5236, // concentric
                                                 0, 0, 0, 2,   2,   2,   0.3,    // inside
                                                 0, 0, 0, 2,   2,   2,   0});    // touching
    table second = centered_boxes(PK_FLOAT32, 5, (double[]){1, 2, 3, 3.9, 1.6, 1.5, 0.7,    //
                                                            3, 4, 0, 6,   8,   1,   0,      //
                                                            0, 0, 0, 10,  5,   1,   1.0472, //
                                                            0, 0, 0, 5,   4,   3,   0.3,    //
                                                            2, 0, 0, 2,   2,   2,   0});
    table ones = table_of(PK_FLOAT32, 5, 1, (double[]){1, 1, 1, 1, 1});
    for (int by_volume = 0; by_volume < 2; by_volume++) {
        const double *got =
            check(first, second, ones, (pk_overlap_options){.by_volume = by_volume}, -1);
        for (int field = 0; field < 7; field++)
            cr_assert(fabs(got[field]) < 1e-6 && got[28 + field] == 0);
    }
}

Test(box_overlap_pairs_gradient, is_finite_for_near_duplicates_at_any_scale) {
    enum { PAIRS = 500 };
    float boxes[2][PAIRS][7], ones[PAIRS], gradients[2][PAIRS][7];
    rng source = {1};
    for (int i = 0; i < PAIRS; i++) {
        double scale = pow(10, random_between(&source, -25, 35));
        ones[i] = 1;
        for (int field = 0; field < 7; field++) {
            float value =
                (float)(field == 6 ? i % 8 * PI / 4 : random_between(&source, 0.01, 1) * scale);
            boxes[0][i][field] = value;
            boxes[1][i][field] = random_below(&source, 2) ? value : nextafterf(value, INFINITY);
        }
    }
    FOR_EACH_CONTEXT (ctx) {
        expect_ok(ctx, pk_box_overlap_pairs_gradient(ctx, pk_boxes(boxes[0], PAIRS, PK_Z_BOTTOM),
                                                     pk_boxes(boxes[1], PAIRS, PK_Z_BOTTOM),
                                                     pk_array(ones, PK_FLOAT32, PAIRS, 1),
                                                     &(pk_overlap_options){.by_volume = true},
                                                     pk_boxes(gradients[0], PAIRS, 0),
                                                     pk_boxes(gradients[1], PAIRS, 0)));
        for (int i = 0; i < 2 * PAIRS * 7; i++)
            cr_assert(isfinite(gradients[i % 2][i / 14][i / 2 % 7]));
    }
}

Test(box_overlap_pairs_gradient, refuses_bad_arguments) {
    const float box[14] = {0};
    float out[14] = {7};
    const pk_view two = pk_boxes(box, 2, PK_Z_UNSTATED), column = pk_array(box, PK_FLOAT32, 2, 1);
    const pk_view rows = pk_boxes(out, 2, 0), row = pk_boxes(out, 1, 0), none = pk_none();
    FOR_EACH_CONTEXT (ctx) {
        expect_error(ctx,
                     pk_box_overlap_pairs_gradient(ctx, two, two, column,
                                                   &(pk_overlap_options){.by_volume = true}, rows,
                                                   none),
                     "z_origin");
        expect_error(ctx, pk_box_overlap_pairs_gradient(ctx, two, row, column, NULL, rows, none),
                     "second has 1");
        expect_error(ctx, pk_box_overlap_pairs_gradient(ctx, two, two, none, NULL, rows, none),
                     "overlap_gradients");
        expect_error(ctx, pk_box_overlap_pairs_gradient(ctx, two, two, column, NULL, column, none),
                     "first_gradients");
        expect_error(ctx, pk_box_overlap_pairs_gradient(ctx, two, two, column, NULL, rows, row),
                     "second_gradients");
    }
    cr_assert_eq(out[0], 7);
}
