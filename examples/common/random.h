/* Seeded random numbers (SplitMix64), so that scenes, tests and benchmarks repeat. */
#ifndef RANDOM_H
#define RANDOM_H

#include <math.h>
#include <stdint.h>

#define PI 3.14159265358979323846

typedef struct rng {
    uint64_t state;
} rng;

static inline uint64_t random_bits(rng *source) {
    uint64_t bits = source->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* From 0 to limit - 1. */
static inline int64_t random_below(rng *source, int64_t limit) {
    return (int64_t)(random_bits(source) % (uint64_t)limit);
}

static inline double random_between(rng *source, double low, double high) {
    return low + (high - low) * (double)(random_bits(source) >> 11) * 0x1p-53;
}

static inline double random_normal(rng *source, double sigma) {
    double length = sqrt(-2 * log(1 - random_between(source, 0, 1)));
    return sigma * length * cos(random_between(source, 0, 2 * PI));
}

#endif
