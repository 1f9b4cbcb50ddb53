/* Calls of group, interpolate and scatter, and of their gradients. */
#include "draw.h"

typedef struct links {
    batch points;
    table indices; /* by query */
    int64_t channels;
    pk_type type;
} links;

static links draw_links(call *drawn) {
    const call_sizes size = drawn->sizes;
    links made = {.points = draw_batch(drawn, size.rows),
                  .channels = affordable(drawn, size.channels, size.rows)};
    const int64_t k = rarely(drawn, 32) ? 0 : affordable(drawn, size.k, made.channels);
    const batch queries =
        draw_batch(drawn, affordable(drawn, size.others, k * (1 + made.channels) + made.channels));
    made.indices = draw_indices(drawn, queries, k, made.points);
    made.type = draw_float_type(drawn);
    return made;
}

static void draw_group(call *drawn) {
    static const pk_type integers[] = {PK_INT32, PK_INT64, PK_UINT8};
    const links by = draw_links(drawn);
    const table features = rarely(drawn, 4)
                               ? random_table(&drawn->source->random, by.points, by.channels,
                                              CHOOSE_FROM(drawn->source, integers), 0, 255)
                               : draw_features(drawn, by.points, 1, by.channels, by.type);
    add(drawn, features, 0);
    add(drawn, by.indices, 0);
    add(drawn, naive_group(&features, &by.indices), OUTPUT | FOLLOWS);
}

static void draw_group_gradient(call *drawn) {
    const links by = draw_links(drawn);
    const table grouped =
        draw_features(drawn, by.indices.batch, by.indices.channels, by.channels, by.type);
    add(drawn, grouped, 0);
    add(drawn, by.indices, 0);
    add(drawn, naive_group_gradient(&grouped, &by.indices, by.points), OUTPUT);
}

static pk_status run_group(pk_context *ctx, const parameters *with, const pk_view *v) {
    (void)with;
    return pk_group(ctx, v[0], v[1], v[2]);
}

static pk_status run_group_gradient(pk_context *ctx, const parameters *with, const pk_view *v) {
    (void)with;
    return pk_group_gradient(ctx, v[0], v[1], v[2]);
}

const call_kind group_call = {"group", draw_group, run_group};
const call_kind group_gradient_call = {"group_gradient", draw_group_gradient, run_group_gradient};

static void add_blend(call *drawn, bool backwards) {
    const links by = draw_links(drawn);
    const table from =
        draw_features(drawn, backwards ? by.indices.batch : by.points, 1, by.channels, by.type);
    const blend with = {by.indices, draw_features(drawn, by.indices.batch, 1, by.indices.channels,
                                                  draw_float_type(drawn))};
    add(drawn, from, 0);
    add(drawn, with.indices, 0);
    add(drawn, with.weights, FOLLOWS);
    if (backwards)
        add(drawn, naive_interpolate_gradient(&from, &with, by.points), OUTPUT);
    else
        add(drawn, naive_interpolate(&from, &with), OUTPUT | FOLLOWS);
}

static void draw_interpolate(call *drawn) { add_blend(drawn, false); }
static void draw_interpolate_gradient(call *drawn) { add_blend(drawn, true); }

static pk_status run_interpolate(pk_context *ctx, const parameters *with, const pk_view *v) {
    (void)with;
    return pk_interpolate(ctx, v[0], v[1], v[2], v[3]);
}

static pk_status run_interpolate_gradient(pk_context *ctx, const parameters *with,
                                          const pk_view *v) {
    (void)with;
    return pk_interpolate_gradient(ctx, v[0], v[1], v[2], v[3]);
}

const call_kind interpolate_call = {"interpolate", draw_interpolate, run_interpolate};
const call_kind interpolate_gradient_call = {"interpolate_gradient", draw_interpolate_gradient,
                                             run_interpolate_gradient};

static void add_scatter(call *drawn, bool backwards) {
    const call_sizes size = drawn->sizes;
    const int64_t channels = affordable(drawn, size.channels, size.rows + size.others);
    const batch points = draw_batch(drawn, size.rows);
    scatter_setting by = {.voxels = draw_batch(drawn, size.others)};
    by.numbers = draw_indices(drawn, points, 1, by.voxels);
    by.reduction = (pk_reduction)(PK_REDUCE_SUM + choose(drawn->source, 3));
    drawn->with.mode = (int)by.reduction;
    const table features = draw_features(drawn, points, 1, channels, draw_float_type(drawn));
    const scattered forward = naive_scatter(&features, &by);
    const table argmax = by.reduction == PK_REDUCE_MAX ? forward.argmax : (table){0};
    if (backwards) {
        const table upstream = draw_features(drawn, by.voxels, 1, channels, features.type);
        add(drawn, upstream, 0);
        add(drawn, by.numbers, 0);
        add(drawn, argmax, FOLLOWS);
        add(drawn, naive_scatter_gradient(&upstream, &by, &forward), OUTPUT);
    } else {
        add(drawn, features, 0);
        add(drawn, by.numbers, FOLLOWS);
        add(drawn, forward.reduced, OUTPUT);
        add(drawn, argmax, OUTPUT | FOLLOWS | OPTIONAL);
    }
}

static void draw_scatter(call *drawn) { add_scatter(drawn, false); }
static void draw_scatter_gradient(call *drawn) { add_scatter(drawn, true); }

static pk_status run_scatter(pk_context *ctx, const parameters *with, const pk_view *v) {
    return pk_scatter(ctx, v[0], v[1], (pk_reduction)with->mode, v[2], v[3]);
}

static pk_status run_scatter_gradient(pk_context *ctx, const parameters *with, const pk_view *v) {
    return pk_scatter_gradient(ctx, v[0], v[1], v[2], (pk_reduction)with->mode, v[3]);
}

const call_kind scatter_call = {"scatter", draw_scatter, run_scatter};
const call_kind scatter_gradient_call = {"scatter_gradient", draw_scatter_gradient,
                                         run_scatter_gradient};
