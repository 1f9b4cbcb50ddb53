#include "reference/reference.h"
#include "support/rows.h"
#include "support/sweep.h"

static table check(table values, int64_t k) {
    selection expected = naive_selection_sort(&values, k);
    FOR_EACH_RUN (run)
        expect_outputs(
            &run,
            pk_selection_sort(run.ctx, input(&run, &values), k, output(&run, &expected.positions),
                              run.step % 6 == 5 ? pk_none() : output(&run, &expected.values)));
    return expected.positions;
}

Test(selection_sort, is_not_stable) {
    table positions = check(table_of(PK_FLOAT32, 1, 3, (double[]){2, 2, 1}), 2);
    cr_assert_arr_eq(positions.values, ((double[]){2, 1, 0}), sizeof(double[3]));
}

Test(selection_sort, picks_a_tied_value_that_is_not_among_the_k_smallest) {
    table positions = check(table_of(PK_FLOAT32, 1, 7, (double[]){5, 5, 5, 5, 1, 2, 3}), 4);
    cr_assert_arr_eq(positions.values, ((double[]){4, 5, 6, 3, 0, 1, 2}), sizeof(double[7]));
}

Test(selection_sort, matches_the_rounds_around_each_lane_count) {
    static const int64_t lengths[] = {0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33};
    FOR_EACH_FORM (form)
        for (int i = 0; i < LENGTH(lengths); i++)
            check(patterned_rows(&form.random, batch_for(&form, 11, 0), lengths[i], form.type, 0),
                  1 + random_below(&form.random, lengths[i] + 2));
}

Test(selection_sort, matches_the_rounds_on_long_rows) {
    static const int64_t rounds[] = {20, 270, INT32_MAX};
    FOR_EACH_FORM (form)
        check(patterned_rows(&form.random, one_cloud(is_quick() ? 2 : ROW_PATTERNS), 600, form.type,
                             form.step),
              rounds[form.step % 3]);
}

Test(selection_sort, no_rows) { check(new_table(one_cloud(0), 5, PK_FLOAT32), 2); }

Test(selection_sort, refuses_bad_arguments) {
    const float data[4] = {0};
    int32_t found[4] = {7, 7, 7, 7};
    const pk_view values = pk_array(data, PK_FLOAT32, 1, 4), out = pk_array(found, PK_INT32, 1, 4);
    FOR_EACH_CONTEXT (ctx) {
        expect_error(ctx, pk_selection_sort(ctx, values, 0, out, pk_none()), "k must");
        expect_error(ctx,
                     pk_selection_sort(ctx, values, 2, pk_array(found, PK_INT32, 1, 2), pk_none()),
                     "positions has 2 channels, but needs 4");
        expect_error(ctx, pk_selection_sort(ctx, values, 2, out, out), "sorted");
    }
    cr_assert_arr_eq(found, ((int32_t[]){7, 7, 7, 7}), sizeof found);
}
