#include "reference/reference.h"
#include "support/sweep.h"

/* Only the first two scales ask for their optional outputs. Returns the first scale's result. */
static groups check(group_inputs in, pk_group_scale *scales, int64_t count) {
    const pk_query_and_group_options options = {.origin = in.origin};
    groups expected[PK_MAX_GROUP_SCALES];
    for (int64_t i = 0; i < count; i++)
        expected[i] = naive_query_and_group(&in, &scales[i]);
    FOR_EACH_RUN (run) {
        pk_view points = input(&run, &in.points), queries = input(&run, &in.queries);
        pk_view features = in.features.type ? input(&run, &in.features) : pk_none();
        for (int64_t i = 0; i < count; i++) {
            scales[i].grouped = output(&run, &expected[i].grouped);
            scales[i].indices = i < 2 ? output(&run, &expected[i].indices) : pk_none();
            scales[i].counts = i < 2 ? output(&run, &expected[i].counts) : pk_none();
        }
        expect_outputs(
            &run, pk_query_and_group(run.ctx, points, queries, features, &options, scales, count));
    }
    return expected[0];
}

Test(query_and_group, matches_the_reference_around_each_lane_count) {
    static const int64_t sizes[] = {0, 1, 4, 7, 8, 9, 16, 17, 33};
    FOR_EACH_FORM (form) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            batch shape = batch_for(&form, sizes[(i + form.step) % LENGTH(sizes)], 0);
            group_inputs in = {
                .points = random_points(&form.random, shape, form.type, 2),
                .queries = random_points(&form.random, batch_for(&form, i % 5, 1), form.type, 2)};
            if (i % 3)
                in.features = random_table(&form.random, shape, sizes[i] - 1, form.type, -9, 9);
            pk_group_scale scale = {.radius = 2.1F,
                                    .k = pk_type_size(form.type) / 8 + sizes[i] + (i == 0),
                                    .pad_with_none = i % 2,
                                    .divide_by_radius = i / 2 % 2};
            check(in, &scale, 1);
        }
    }
}

Test(query_and_group, scales_share_one_search) {
    pk_group_scale scales[] = {
        {.radius = 0.3F, .k = 4, .divide_by_radius = true},
        {.radius = 2, .k = 16, .min_radius = 1, .dilated = true},
        {.radius = 1, .k = 3, .min_radius = 0.5F, .pad_with_none = true, .features_only = true},
    };
    FOR_EACH_FORM (form) {
        if (form.step > (is_quick() ? 1 : 4))
            break;
        batch shape = batch_for(&form, 700, 0);
        check((group_inputs){.points = random_points(&form.random, shape, form.type, 4),
                             .queries =
                                 random_points(&form.random, batch_for(&form, 70, 1), form.type, 4),
                             .features = random_table(&form.random, shape, 2, form.type, -9, 9)},
              scales, LENGTH(scales));
    }
}

Test(query_and_group, the_most_scales_with_float16_features_on_float32_points) {
    rng source = {1};
    pk_group_scale scales[PK_MAX_GROUP_SCALES];
    for (int i = 0; i < LENGTH(scales); i++)
        scales[i] = (pk_group_scale){.radius = 0.3F * (float)(i + 1), .k = i + 1};
    table points = random_points(&source, one_cloud(40), PK_FLOAT32, 2);
    check((group_inputs){points, points,
                         .features = random_table(&source, points.batch, 3, PK_FLOAT16, -9, 9)},
          scales, LENGTH(scales));
}

Test(query_and_group, an_empty_ball_holds_zeros) {
    group_inputs in = {.points = table_of(PK_FLOAT32, 2, 3, (double[]){1, 2, 3, 1, 3, 3}),
                       .queries =
                           table_of(PK_FLOAT32, 3, 3, (double[]){1, 4, 3, 9, 9, 9, NAN, 0, 0}),
                       .features = table_of(PK_FLOAT32, 2, 1, (double[]){5, 6})};
    pk_group_scale scale = {.radius = 2, .k = 2, .divide_by_radius = true};
    cr_assert_arr_eq(check(in, &scale, 1).grouped.values,
                     ((double[24]){0, -0.5, 0, 6, 0, -0.5, 0, 6}), sizeof(double[24]));
}

Test(query_and_group, map_coordinates_give_the_offsets_of_the_origin) {
    const double place[3] = {246805, 4002327, 12};
    rng source = {2};
    table points = random_table(&source, one_cloud(60), 3, PK_FLOAT32, -1, 1);
    table moved = new_table(points.batch, 3, PK_FLOAT64);
    for (int64_t i = 0; i < element_count(&points); i++) {
        points.values[i] = round(points.values[i] * 1024) / 1024;
        moved.values[i] = points.values[i] + place[i % 3];
    }
    pk_group_scale scale = {.radius = 0.6F, .k = 4};
    table expected =
        naive_query_and_group(&(group_inputs){.points = points, .queries = points}, &scale).grouped;
    for (int given = 0; given < 2; given++) {
        groups found =
            check((group_inputs){moved, moved, .origin = given ? place : NULL}, &scale, 1);
        cr_assert_arr_eq(found.grouped.values, expected.values, sizeof(double[60][4][3]));
    }
}

Test(query_and_group, refuses_bad_arguments) {
    float found[8] = {7};
    const pk_view one = pk_points((float[3]){0}, 1, 12), none = pk_none();
    const pk_view grouped = pk_grouped(found, PK_FLOAT32, 1, 1, 3);
    const pk_group_scale good = {.radius = 1, .k = 1, .grouped = grouped};
    const struct {
        pk_group_scale scale;
        const char *words;
    } cases[] = {
        {{.radius = 0, .k = 1, .grouped = grouped},
         "radius must be positive, not 0 (in scales[1])"},
        {{.radius = 1, .k = 2, .grouped = grouped}, "grouped has 1 samples"},
        {{.radius = 1, .k = 1}, "grouped is required"},
        {{.radius = 1, .k = 1, .grouped = grouped, .features_only = true}, "features_only"},
        {{.radius = 1, .k = 1, .grouped = grouped, .indices = one}, "indices has float32"},
    };
    FOR_EACH_CONTEXT (ctx) {
        for (int i = 0; i < LENGTH(cases); i++)
            expect_error(ctx,
                         pk_query_and_group(ctx, one, one, none, NULL,
                                            (pk_group_scale[]){good, cases[i].scale}, 2),
                         cases[i].words);
        expect_error(ctx, pk_query_and_group(ctx, one, one, one, NULL, &good, 1), "needs 6");
        expect_error(ctx,
                     pk_query_and_group(ctx, one, one, pk_points(found, 2, 12), NULL, &good, 1),
                     "features has 2 rows");
        expect_error(ctx, pk_query_and_group(ctx, one, one, none, NULL, NULL, 1), "scales");
        expect_error(ctx, pk_query_and_group(ctx, one, one, none, NULL, &good, 0), "scale_count");
        expect_error(ctx, pk_query_and_group(ctx, one, one, none, NULL, &good, 9), "scale_count");
    }
    cr_assert_eq(found[0], 7);
}
