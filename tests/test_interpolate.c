#include "reference/reference.h"
#include "support/features.h"

static void expect_result(__typeof__(pk_interpolate) *call, table from, blend with,
                          table expected) {
    FOR_EACH_RUN (run) {
        pk_view values = input(&run, &from), indices = input(&run, &with.indices);
        pk_view weights = input(&run, &with.weights);
        expect_outputs(&run, call(run.ctx, values, indices, weights, output(&run, &expected)));
    }
}

static blend random_blend(rng *source, batch queries, int64_t k, batch points, pk_type type) {
    table indices = random_indices(source, queries, k, points);
    return (blend){indices, random_table(source, queries, k, type, -1, 1)};
}

static void check_both_ways(rng *source, batch points, batch queries, int64_t k, int64_t channels,
                            pk_type type, pk_type weight_type) {
    blend with = random_blend(source, queries, k, points, weight_type);
    table features = random_table(source, points, channels, type, -9, 9);
    table upstream = random_table(source, queries, channels, type, -9, 9);
    expect_result(pk_interpolate, features, with, naive_interpolate(&features, &with));
    expect_result(pk_interpolate_gradient, upstream, with,
                  naive_interpolate_gradient(&upstream, &with, points));
}

Test(interpolate, matches_the_reference) {
    static const int64_t ks[] = {3, 1, 0, 3, 8, 21, 3};
    static const pk_type weight_types[] = {PK_FLOAT32, PK_FLOAT64, PK_FLOAT16};
    FOR_EACH_FORM (form)
        for (int i = form.step % 2; i < LENGTH(channel_counts); i += 2)
            check_both_ways(&form.random, batch_for(&form, 9, 0), batch_for(&form, 19, 1),
                            ks[(i + form.step) % LENGTH(ks)], channel_counts[i], form.type,
                            weight_types[i % 3]);
}

Test(interpolate, many_queries_and_none) {
    FOR_EACH_FORM (form)
        check_both_ways(&form.random, one_cloud(70), one_cloud(300), 3, 2 + form.step, form.type,
                        form.type);
    rng source = {1};
    for (int64_t clouds = 0; clouds < 3; clouds++)
        check_both_ways(&source, fixed_batch(clouds, clouds == 1 ? 0 : 4),
                        fixed_batch(clouds, clouds == 1 ? 4 : 0), 3, 5, PK_FLOAT32, PK_FLOAT32);
}

Test(interpolate, a_missing_neighbor_adds_nothing_whatever_its_weight) {
    blend with = {indices_of(2, 3, (double[]){1, 0, -1, -1, -1, -1}),
                  table_of(PK_FLOAT32, 2, 3, (double[]){0.5, 2, INFINITY, NAN, NAN, NAN})};
    expect_result(pk_interpolate, table_of(PK_FLOAT32, 2, 1, (double[]){3, 8}), with,
                  table_of(PK_FLOAT32, 2, 1, (double[]){10, 0}));
    expect_result(pk_interpolate_gradient, table_of(PK_FLOAT32, 2, 1, (double[]){4, NAN}), with,
                  table_of(PK_FLOAT32, 2, 1, (double[]){8, 2}));
}

static table blended(const table *features, const void *with) {
    return naive_interpolate(features, with);
}

Test(interpolate, gradient_matches_finite_differences) {
    rng source = {2};
    batch points = fixed_batch(2, 5), queries = fixed_batch(2, 9);
    blend with = random_blend(&source, queries, 3, points, PK_FLOAT64);
    table features = random_table(&source, points, 3, PK_FLOAT64, -1, 1);
    table upstream = random_table(&source, queries, 3, PK_FLOAT64, -1, 1);
    expect_result(pk_interpolate_gradient, upstream, with,
                  finite_differences(blended, &features, &with, &upstream));
}

Test(interpolate, refuses_bad_arguments) {
    const float values[6] = {0};
    float written[6] = {7, 7, 7, 7, 7, 7};
    const int32_t slots[] = {0, 1, 1, 0, 2};
    const pk_view in = pk_array(values, PK_FLOAT32, 2, 3),
                  out = pk_array(written, PK_FLOAT32, 2, 3);
    const pk_view indices = pk_array(slots, PK_INT32, 2, 2);
    const pk_view weights = pk_array(values, PK_FLOAT32, 2, 2);
    const struct {
        pk_view in, indices, weights, out;
        const char *words;
    } cases[] = {
        {pk_array(values, PK_INT32, 2, 3), indices, weights, out, "has int32"},
        {in, weights, weights, out, "indices has float32"},
        {in, pk_array(slots + 1, PK_INT32, 2, 2), weights, out, "indices has 2 in row 1"},
        {in, indices, pk_none(), out, "weights is required"},
        {in, indices, in, out, "weights has 3 channels"},
        {in, indices, pk_array(values, PK_FLOAT32, 1, 2), out, "weights has 1 rows"},
        {in, indices, weights, pk_array(written, PK_FLOAT32, 2, 2), "has 2 channels"},
        {in, indices, weights, pk_array(written, PK_FLOAT16, 2, 3), "has float16"},
        {in, indices, weights, pk_batched(out, 0), " has 0 "},
        {pk_batched(in, 0), indices, weights, out, " has 0"},
    };
    FOR_EACH_CONTEXT (ctx) {
        for (int i = 0; i < 2 * LENGTH(cases); i++) {
            __typeof__(cases[0]) bad = cases[i / 2];
            __typeof__(pk_interpolate) *call = i % 2 ? pk_interpolate_gradient : pk_interpolate;
            expect_error(ctx, call(ctx, bad.in, bad.indices, bad.weights, bad.out), bad.words);
        }
    }
    cr_assert_arr_eq(written, ((float[]){7, 7, 7, 7, 7, 7}), sizeof written);
}
