#include "scene.h"

#include <stdlib.h>
#include <string.h>

enum { BEAMS = 64, STEPS = 1920, CARS = 24, BUILDINGS = 28, POSTS = 40 };
enum { SOLIDS = CARS + BUILDINGS + POSTS };

#define GROUND (-1.73)
#define MAX_RANGE 80.0

typedef struct solid {
    double center[3], size[3], yaw;
    double cosine, sine;
} solid;

static solid standing(double x, double y, double length, double width, double height, double yaw) {
    return (solid){{x, y, GROUND + height / 2}, {length, width, height}, yaw, cos(yaw), sin(yaw)};
}

/* A street along x, with cars in four lanes, posts on the pavements and buildings behind them. */
static void build_street(rng *source, solid solids[SOLIDS]) {
    static const double lanes[] = {-6.5, -3.2, 3.2, 6.5};
    for (int i = 0; i < CARS; i++) {
        int place = i / 4;
        double x = -40 + 17 * place + random_between(source, -5.5, 5.5);
        double length = random_between(source, 3.6, 4.8), height = random_between(source, 1.4, 1.8);
        double yaw = (lanes[i % 4] > 0 ? PI : 0) + random_normal(source, 0.08);
        *solids++ = standing(x, lanes[i % 4], length, 0.42 * length, height, yaw);
    }
    for (int i = 0; i < BUILDINGS; i++) {
        int place = i / 2;
        double y = (i % 2 ? 1 : -1) * random_between(source, 19, 42);
        double length = random_between(source, 5, 11), height = random_between(source, 3, 12);
        *solids++ = standing(-78 + 12 * place, y, length, 10, height, random_normal(source, 0.1));
    }
    for (int i = 0; i < POSTS; i++) {
        double x = random_between(source, -60, 60), width = random_between(source, 0.2, 1.2);
        double y = (i % 2 ? 1 : -1) * random_between(source, 9, 14);
        *solids++ = standing(x, y, width, width, random_between(source, 0.8, 4), x);
    }
}

/* Where a ray from the sensor enters a solid: it must be between all three pairs of faces. */
static double distance_to(const solid *target, const double ray[3]) {
    const double *center = target->center, c = target->cosine, s = target->sine;
    double middle[3] = {center[0] * c + center[1] * s, center[1] * c - center[0] * s, center[2]};
    double along[3] = {ray[0] * c + ray[1] * s, ray[1] * c - ray[0] * s, ray[2]};
    double enter = 0, leave = INFINITY;
    for (int axis = 0; axis < 3 && enter < leave; axis++) {
        double crossing = middle[axis] / along[axis];
        double half = fabs(target->size[axis] / 2 / along[axis]);
        enter = crossing - half > enter ? crossing - half : enter;
        leave = crossing + half < leave ? crossing + half : leave;
    }
    return enter < leave ? enter : INFINITY;
}

static void cast_rays(rng *source, const solid solids[SOLIDS], frame *street) {
    for (int beam = 0; beam < BEAMS; beam++) {
        double elevation = (2 - 26.8 * beam / (BEAMS - 1)) * PI / 180;
        for (int step = 0; step < STEPS; step++) {
            double azimuth = 2 * PI * (step + 0.5) / STEPS;
            double ray[3] = {cos(elevation) * cos(azimuth), cos(elevation) * sin(azimuth),
                             sin(elevation)};
            double range = ray[2] < 0 ? GROUND / ray[2] : INFINITY, intensity = 0.2;
            for (int i = 0; i < SOLIDS; i++) {
                double distance = distance_to(&solids[i], ray);
                if (distance < range) {
                    range = distance;
                    intensity = i < CARS ? 0.8 : 0.5;
                }
            }
            if (range > MAX_RANGE)
                continue;
            range += random_normal(source, 0.02);
            float *point = street->points + 4 * street->point_count++;
            for (int axis = 0; axis < 3; axis++)
                point[axis] = (float)(range * ray[axis]);
            point[3] = (float)intensity;
        }
    }
}

bool simulate_street(uint64_t seed, frame *street) {
    *street = (frame){.points = malloc(sizeof(float[BEAMS][STEPS][4])),
                      .columns = 4,
                      .boxes = malloc(sizeof(float[CARS][7])),
                      .box_count = CARS};
    if (!street->points || !street->boxes) {
        free_frame(street);
        return false;
    }
    rng source = {seed};
    solid solids[SOLIDS];
    build_street(&source, solids);
    cast_rays(&source, solids, street);
    for (int64_t i = 0; i < CARS; i++) {
        float *box = street->boxes + 7 * i;
        for (int axis = 0; axis < 3; axis++) {
            box[axis] = (float)solids[i].center[axis];
            box[3 + axis] = (float)(solids[i].size[axis] + 0.1); /* room for the range noise */
        }
        box[6] = (float)solids[i].yaw;
    }
    return true;
}

void free_frame(frame *data) {
    free(data->points);
    free(data->boxes);
    *data = (frame){0};
}

void propose_boxes(rng *source, const float *objects, int64_t object_count, float *proposals,
                   float *scores, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float *box = proposals + 7 * i;
        memcpy(box, objects + 7 * (i % object_count), sizeof(float[7]));
        double moved = 0;
        for (int field = 0; field < 7; field++) {
            double error = random_normal(source, 1);
            moved += error * error;
            box[field] += (float)(error * (field < 3 ? 0.3 : field < 6 ? 0.08 * box[field] : 0.1));
        }
        scores[i] = (float)exp(-moved / 14);
    }
}
