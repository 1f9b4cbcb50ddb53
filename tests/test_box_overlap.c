#include "reference/reference.h"
#include "support/polygons.h"
#include "support/sweep.h"

static void set_tolerance(table *expected, pk_overlap_options options) {
    expected->tolerance = (1e-5 + rounding_of(expected->type)) *
                          (options.measure == PK_OVERLAP_INTERSECTION ? 32 : 1);
}

/* These two return what the library gave. */
static const double *check_matrix(table first, table second, pk_overlap_options options,
                                  pk_type type) {
    table expected = naive_box_overlap(&first, &second, options, type);
    set_tolerance(&expected, options);
    FOR_EACH_RUN (run)
        expect_outputs(&run, pk_box_overlap(run.ctx, input(&run, &first), input(&run, &second),
                                            &options, output(&run, &expected)));
    return expected.first_result;
}

static const double *check_pairs(table first, table second, pk_overlap_options options,
                                 pk_type type) {
    table expected = naive_box_overlap_pairs(&first, &second, options, type);
    set_tolerance(&expected, options);
    FOR_EACH_RUN (run)
        expect_outputs(&run,
                       pk_box_overlap_pairs(run.ctx, input(&run, &first), input(&run, &second),
                                            &options, output(&run, &expected)));
    return expected.first_result;
}

static const pk_overlap_options bev, volume = {.by_volume = true};

Test(box_overlap, matches_the_reference_around_each_lane_count) {
    static const int64_t sizes[] = {0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33};
    FOR_EACH_FORM (form) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            int turn = i + form.step;
            pk_overlap_options options = {.measure = turn % 3, .by_volume = turn % 2};
            pk_type other_type = turn % 5 ? form.type : PK_FLOAT32;
            batch shape = batch_for(&form, sizes[i], 0),
                  other = batch_for(&form, sizes[turn % LENGTH(sizes)], 1);
            table first = crowded_boxes(&form.random, shape, form.type, 2);
            check_matrix(first, crowded_boxes(&form.random, other, other_type, 3), options,
                         form.type);
            check_pairs(first, crowded_boxes(&form.random, shape, other_type, 2), options,
                        form.type);
        }
    }
    check_matrix(new_table(fixed_batch(0, 0), 7, PK_FLOAT32),
                 new_table(fixed_batch(0, 0), 7, PK_FLOAT32), bev, PK_FLOAT32);
}

Test(box_overlap, a_matrix_has_the_bits_of_its_pairs) {
    enum { ROWS = 5, COLUMNS = 600 };
    for (int turn = 0; turn < 2; turn++) {
        rng source = {(uint64_t)turn};
        pk_type type = turn ? PK_FLOAT64 : PK_FLOAT32;
        table first = crowded_boxes(&source, one_cloud(ROWS), type, 1);
        table second = crowded_boxes(&source, one_cloud(COLUMNS), type, 3);
        table left = first, right = second;
        left.batch = right.batch = one_cloud(ROWS * COLUMNS);
        left.values = test_memory(ROWS * COLUMNS, sizeof(double[7]));
        right.values = test_memory(ROWS * COLUMNS, sizeof(double[7]));
        for (int64_t i = 0; i < ROWS * COLUMNS; i++) {
            memcpy(row_at(&left, 0, i), row_at(&first, 0, i / COLUMNS), sizeof(double[7]));
            memcpy(row_at(&right, 0, i), row_at(&second, 0, i % COLUMNS), sizeof(double[7]));
        }
        const double *matrix = check_matrix(first, second, turn ? volume : bev, PK_FLOAT32);
        const double *pairs = check_pairs(left, right, turn ? volume : bev, PK_FLOAT32);
        for (int64_t i = 0; i < ROWS * COLUMNS; i++)
            cr_assert(matrix[i] == pairs[i]);
    }
}

/* From public bug reports on other libraries. */
static const struct {
    const char *kind;
    double first[7], second[7], bev, volume;
} reported[] = {
    {"identical",
     {0, 0, 0, 180.64223, 136.36337, 1, 0.95596486},
     {0, 0, 0, 180.64223, 136.36337, 1, 0.95596486},
     1,
     1},
    {"identical",
     {672.4067, 290.7776, 0, 791.0275, 38.9333, 1, 0.59594965},
     {672.4067, 290.7776, 0, 791.0275, 38.9333, 1, 0.59594965},
     1,
     1},
    {"identical", {0, 0, 0, 1, 1, 1, 0.3926991}, {0, 0, 0, 1, 1, 1, 0.3926991}, 1, 1},
    {"identical", {0, 0, 0, 2, 2, 1, 0.7853982}, {0, 0, 0, 2, 2, 1, 0.7853982}, 1, 1},
    {"near identical",
     {296.66202, 458.73883, 0, 23.51573, 47.677002, 1, -0.001535046},
     {296.66202, 458.73883, 0, 23.51573, 47.67702, 1, -0.0015350345},
     0.999999588,
     0.999999588},
    {"near identical",
     {2563.7446, 1436.7902, 0, 2174.7034, 214.095, 1, -2.0091941},
     {2563.7446, 1436.7903, 0, 2174.703, 214.09496, 1, -2.0091944},
     0.999998507,
     0.999998507},
    {"near identical",
     {4.4858937, 12.554506, 0, 4, 4, 1, 0.00060613547},
     {4.4858937, 12.554523, 0, 4, 4, 1, 0.00060613547},
     0.999991412,
     0.999991412},
    {"iou above 1",
     {46.83, 44.03, 0, 3.9, 1.63, 1, 0},
     {46.83, 44.03, 0, 1.63, 3.9, 1, 1.45},
     0.854833717,
     0.854833717},
    {"concentric",
     {0, 0, 0, 5, 10, 1, 0.5235988},
     {0, 0, 0, 10, 5, 1, 1.0471976},
     0.405827424,
     0.405827424},
    {"negative size", {0, 0, 0, -5, 10, 1, 0.5235988}, {0, 0, 0, -10, 5, 1, 1.0471976}, 0, 0},
    {"shared edge", {4, 5, 0, 8, 10, 1, 0}, {3, 4, 0, 6, 8, 1, 0}, 0.6, 0.6},
    {"yaw sign", {160, 153, 0, 230, 23, 1, 0.6457718}, {190, 127, 0, 80, 21, 1, 0.80285144}, 0, 0},
    {"yaw sign", {3, 3, 0, 8, 2, 1, 0.7853982}, {6, 0, 0, 8, 2, 1, 0.7853982}, 0, 0},
    {"far from origin",
     {246805.03, 4002327, 0, 26.40587, 6.20026, 1, -1.0838767},
     {246805.12, 4002326.5, 0, 27.4821, 8.5361, 1, -0.9832768},
     0.692601315,
     0.692601315},
    {"too many vertices",
     {259.65082, 51.588955, 0, 5487.878, 233.89217, 1, -0.5146735},
     {293.70465, 112.10155, 0, 5487.8896, 234.87369, 1, -0.5457648},
     0.535402054,
     0.535402054},
    {"zero size", {2, 2, 0, 0, 0, 1, 0}, {50, 50, 0, 4, 4, 1, 0}, 0, 0},
    {"zero size", {0, 0, 0, 2, 2, 1, 0}, {0, 0, 0, 0, 0, 0, 0}, 0, 0},
    {"sliver",
     {135.07, 406.72, 0, 7.9445e-07, 1971.1, 1, 1.7708},
     {151.008, 436.2173, 0, 302.0159, 313.7347, 1, 3.1184},
     2.59664477e-09,
     2.59664477e-09},
    {"tiny",
     {903.34, 1034.4, 0, 1.81e-07, 1e-07, 1, -0.312},
     {215.25, 75.75, 0, 33.204, 12.649, 1, 0.32175},
     0,
     0},
    {"tiny",
     {903.34, 1034.4, 0, 1.81e-07, 1e-07, 1, -0.312},
     {848.87, 699.89, 0, 468.54, 307.43, 1, -1.4008},
     0,
     0},
    {"iou above 1",
     {22.0726, -3.6013, -0.21245, 4.5793095, 2.4742053, 2.0633, -0.0020527125},
     {22.125, -3.615, -0.2, 4.61082, 2.515311, 2.1, -0.0029279},
     0.961583833,
     0.944907238},
    {"fp16 nms",
     {233.25, 276, 0, 160, 50.625, 1, -3.0371},
     {233.625, 276.75, 0, 160.875, 52.6562, 1, -2.998},
     0.925232286,
     0.925232286},
    {"fp16 nms",
     {261, 326.25, 0, 146.625, 46.4062, 1, -2.9844},
     {261, 326.75, 0, 147.375, 47.9062, 1, -2.9648},
     0.953595835,
     0.953595835},
    {"nms cpu gpu",
     {50, 50, 0, 100, 100, 1, 0},
     {60, 60, 0, 100, 100, 1, 0},
     0.680672269,
     0.680672269},
    {"nms cpu gpu",
     {50, 50, 0, 100, 100, 1, 0},
     {50, 50, 0, 100, 100, 1, 0.7853982},
     0.707106781,
     0.707106781},
};

Test(box_overlap, reported_failures) {
    table first = new_table(one_cloud(LENGTH(reported)), 7, PK_FLOAT32),
          second = new_table(first.batch, 7, PK_FLOAT32);
    first.z_origin = second.z_origin = PK_Z_CENTER;
    for (int64_t i = 0; i < element_count(&first); i++) {
        first.values[i] = (float)reported[i / 7].first[i % 7];
        second.values[i] = (float)reported[i / 7].second[i % 7];
    }
    for (int turn = 0; turn < 4; turn++) {
        const double *got = check_pairs(turn < 2 ? first : second, turn < 2 ? second : first,
                                        turn % 2 ? volume : bev, PK_FLOAT32);
        for (int i = 0; i < LENGTH(reported); i++) {
            double wanted = turn % 2 ? reported[i].volume : reported[i].bev;
            cr_assert(fabs(got[i] - wanted) <= (wanted == 0 || wanted == 1 ? 0 : 1e-5), "%s: %.9g",
                      reported[i].kind, got[i]);
        }
    }
}

/* The hardest pairs: side ratios of 100, nearly parallel, with large yaws and far from the origin.
 */
Test(box_overlap, thin_near_duplicates_are_accurate) {
    for (int wide = 0; wide < 2; wide++) {
        rng source = {(uint64_t)wide};
        pk_type type = wide ? PK_FLOAT64 : PK_FLOAT32;
        table first = new_table(one_cloud(is_quick() ? 500 : 10000), 7, type),
              second = new_table(first.batch, 7, type);
        for (int64_t i = 0; i < element_count(&first) / 7; i++) {
            double *a = row_at(&first, 0, i), *b = row_at(&second, 0, i);
            double width = random_between(&source, 0.1, 2),
                   noise = pow(10, random_between(&source, -6, 0));
            double far = i % 4  ? 50
                         : wide ? 4e9
                                : 4e4,
                   yaw = random_between(&source, -98, 98) / (i % 3 ? 30 : 1);
            double box[7] = {random_between(&source, -far, far),
                             random_between(&source, -far, far),
                             0,
                             100 * width,
                             width,
                             1,
                             yaw};
            for (int field = 0; field < 7; field++) {
                a[field] = round_to(type, box[field]);
                b[field] = box[field] +
                           random_between(&source, -noise, noise) * (field == 6 ? 0.03 : width / 2);
            }
            double slide = i % 2 ? random_between(&source, -50, 50) * width : 0;
            b[0] += slide * cos(yaw);
            b[1] += slide * sin(yaw);
            b[6] += i % 5 ? 0 : PI;
            for (int field = 0; field < 7; field++)
                b[field] = round_to(type, b[field]);
        }
        check_pairs(first, second, bev, PK_FLOAT32);
        first.batch = second.batch = one_cloud(20);
        check_matrix(first, second, bev, PK_FLOAT32);
    }
}

Test(box_overlap, identical_boxes_give_exactly_1_at_any_scale_and_yaw) {
    static const double scales[] = {1e-44, 1e-30, 1e-3, 1, 1e19, 8e37};
    rng source = {2};
    table boxes = random_table(&source, one_cloud(36), 7, PK_FLOAT32, 1, 4);
    boxes.z_origin = PK_Z_BOTTOM;
    for (int64_t i = 0; i < element_count(&boxes); i++)
        boxes.values[i] = (float)(boxes.values[i] * scales[i % 7 == 6 ? i / 42 : i / 7 % 6]);
    for (int turn = 0; turn < 4; turn++) {
        pk_overlap_options options = {.measure = turn < 2 ? PK_OVERLAP_IOU : PK_OVERLAP_OVER_FIRST,
                                      .by_volume = turn % 2};
        const double *pairs = check_pairs(boxes, boxes, options, PK_FLOAT32);
        for (int i = 0; i < 36; i++)
            cr_assert(pairs[i] == 1, "box %d: %.9g", i, pairs[i]);
    }
    for (int64_t i = 0; i < 36; i++) /* the reference's sine is exact even for huge yaws */
        row_at(&boxes, 0, i)[6] = (double)i * 300;
    const double *matrix = check_matrix(boxes, boxes, volume, PK_FLOAT32);
    for (int i = 0; i < 36; i++)
        cr_assert(matrix[i * 37] == 1);
}

Test(box_overlap, boxes_that_touch_or_lie_apart_give_exactly_0) {
    table first = centered_boxes(PK_FLOAT32, 1, (double[]){0, 0, 0, 4, 2, 2, 0});
    table second = centered_boxes(
        PK_FLOAT32, 6, (double[]){4,     0,    0, 4, 2, 2, 0,    // a shared side
                                  4.005, 0,    0, 4, 2, 2, 0,    // a gap of 5 mm
                                  4,     2,    0, 4, 2, 2, 0,    // a shared corner
                                  2.4,   1.4,  0, 9, 1, 2, -0.8, // parted only by its own axis
                                  0,     0,    2, 4, 2, 2, 0.3,  // stacked
                                  -3e38, 3e38, 0, 4, 2, 2, 1});
    const double *got = check_matrix(first, second, volume, PK_FLOAT32);
    for (int i = 0; i < 6; i++)
        cr_assert(got[i] == 0, "box %d", i);
}

Test(box_overlap, refuses_bad_arguments) {
    const float box[14] = {0};
    float out[4] = {7, 7, 7, 7};
    const pk_view two = pk_boxes(box, 2, PK_Z_UNSTATED), centered = pk_boxes(box, 2, PK_Z_CENTER);
    const pk_view square = pk_array(out, PK_FLOAT32, 2, 2),
                  column = pk_array(out, PK_FLOAT32, 2, 1);
    const pk_view ragged = pk_ragged(two, 2, (int64_t[]){0, 0, 2});
    FOR_EACH_CONTEXT (ctx) {
        expect_error(ctx, pk_box_overlap(ctx, two, centered, &volume, square),
                     "first needs a z_origin");
        expect_error(ctx, pk_box_overlap_pairs(ctx, centered, two, &volume, column),
                     "second needs a z_origin");
        expect_error(ctx,
                     pk_box_overlap(ctx, two, two, &(pk_overlap_options){.measure = 3}, square),
                     "measure");
        expect_error(ctx, pk_box_overlap(ctx, two, two, NULL, column), "overlaps has 1 channels");
        expect_error(ctx, pk_box_overlap(ctx, ragged, ragged, NULL, column), "a cloud of 2 boxes");
        expect_error(ctx, pk_box_overlap(ctx, two, ragged, NULL, square), "second has 2 clouds");
        expect_error(ctx, pk_box_overlap(ctx, square, two, NULL, square), "first has 2 channels");
        expect_error(ctx, pk_box_overlap_pairs(ctx, two, pk_boxes(box, 1, 0), NULL, column),
                     "second has 1 rows");
        expect_error(ctx, pk_box_overlap_pairs(ctx, two, two, NULL, square), "overlaps");
    }
    cr_assert_arr_eq(out, ((float[]){7, 7, 7, 7}), sizeof out);
}
