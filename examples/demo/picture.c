#include "picture.h"

#include <err.h>
#include <png.h>
#include <stdlib.h>

enum { WIDTH = 1400, HEIGHT = 900, PROBES = 2000 };

/* Indices into the palette. */
enum { BACKGROUND, POINT, SAMPLE, LABEL, KEPT, COLORS };

typedef struct canvas {
    double center[2], scale; /* pixels for each meter */
    uint8_t pixels[HEIGHT][WIDTH];
} canvas;

static int compare(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Shows all the labels and nearly all the points, so that a stray one does not shrink the rest. */
static void fit(canvas *view, const frame *input) {
    view->scale = INFINITY;
    for (int axis = 0; axis < 2; axis++) {
        float values[PROBES] = {0};
        int count = 0;
        for (int64_t i = 0; i < PROBES; i++) {
            float value = input->points[i * input->point_count / PROBES * input->columns + axis];
            if (isfinite(value))
                values[count++] = value;
        }
        qsort(values, (size_t)count, sizeof *values, compare);
        double low = values[count / 200], high = values[count ? count - 1 - count / 200 : 0];
        for (int64_t i = 0; i < input->box_count; i++) {
            const float *box = input->boxes + 7 * i;
            low = fmin(low, box[axis] - box[3]);
            high = fmax(high, box[axis] + box[3]);
        }
        view->center[axis] = (low + high) / 2;
        view->scale = fmin(view->scale, 0.92 * (axis ? HEIGHT : WIDTH) / fmax(high - low, 1e-6));
    }
}

static void dot(canvas *view, double x, double y, int size, uint8_t color) {
    double left = (WIDTH - size) / 2.0 + (x - view->center[0]) * view->scale;
    double top = (HEIGHT - size) / 2.0 - (y - view->center[1]) * view->scale;
    if (left >= 0 && left < WIDTH - size && top >= 0 && top < HEIGHT - size)
        for (int i = 0; i < size * size; i++)
            view->pixels[(int)top + i / size][(int)left + i % size] = color;
}

/* The outline, and a line from the center to the front. */
static void outline(canvas *view, const float *box, uint8_t color) {
    static const double path[][2] = {{0, 0}, {1, 0}, {1, 1}, {-1, 1}, {-1, -1}, {1, -1}, {1, 0}};
    int steps = 1 + (int)fmin(fmaxf(box[3], box[4]) * view->scale, 2 * WIDTH);
    for (int edge = 0; edge < 6; edge++) {
        for (int step = 0; step <= steps; step++) {
            const double *from = path[edge], *to = path[edge + 1];
            double along = (from[0] + (to[0] - from[0]) * step / steps) * box[3] / 2;
            double across = (from[1] + (to[1] - from[1]) * step / steps) * box[4] / 2;
            dot(view, box[0] + along * cosf(box[6]) - across * sinf(box[6]),
                box[1] + along * sinf(box[6]) + across * cosf(box[6]), 2, color);
        }
    }
}

void draw_picture(const char *path, const frame *input, const detection *result) {
    static const uint8_t palette[COLORS][3] = {
        {16, 18, 24}, {110, 116, 128}, {255, 160, 50}, {70, 140, 255}, {80, 255, 130}};
    static canvas view;
    fit(&view, input);
    for (int64_t i = 0; i < input->point_count; i++) {
        const float *point = input->points + i * input->columns;
        dot(&view, point[0], point[1], 1, POINT);
    }
    for (int64_t i = 0; i < result->sample_count; i++) {
        const float *center = result->centers + i * input->columns;
        dot(&view, center[0], center[1], 2, SAMPLE);
    }
    for (int64_t i = 0; i < input->box_count; i++)
        outline(&view, input->boxes + 7 * i, LABEL);
    for (int64_t i = 0; i < result->kept_count; i++)
        outline(&view, result->kept_boxes + 7 * i, KEPT);

    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = WIDTH,
                       .height = HEIGHT,
                       .format = PNG_FORMAT_RGB_COLORMAP,
                       .colormap_entries = COLORS};
    FILE *file = fopen(path, "wb");
    if (!file || !png_image_write_to_stdio(&image, file, 0, view.pixels, 0, palette) ||
        fclose(file))
        err(1, "cannot write %s", path);
}
