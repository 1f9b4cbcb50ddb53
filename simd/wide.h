/* What all backends with several lanes share: the types, and primitives the compiler does well. */
#ifndef PK_SIMD_WIDE_H
#define PK_SIMD_WIDE_H

typedef float vf __attribute__((vector_size(4 * PK_LANES)));
typedef int32_t vi __attribute__((vector_size(4 * PK_LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * PK_LANES)));
typedef int32_t vi_in_memory __attribute__((vector_size(4 * PK_LANES), aligned(1), may_alias));

PK_INLINE vi vi_iota(void) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi iota;
    memcpy(&iota, lanes, sizeof iota);
    return iota;
}

PK_INLINE int pk_count_lanes(unsigned bits) { return __builtin_popcount(bits); }
PK_INLINE vi vf_truncate(vf value) { return __builtin_convertvector(value, vi); }
PK_INLINE vf vi_to_float(vi value) { return __builtin_convertvector(value, vf); }

#endif
