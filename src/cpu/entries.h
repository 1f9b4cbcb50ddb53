/* What the CPU's radix sort moves. An entry is the low bits of a key above a payload, so that one
 * store moves both. Scans arrive in order, with many neighbors sharing a key; an entry then stands
 * for a streak of up to PK_LANES such rows, and its payload is row * PK_LANES + length - 1. */
#ifndef PK_CPU_ENTRIES_H
#define PK_CPU_ENTRIES_H

#include "blocks/sort.h"

/* One thread's share of a cloud. */
typedef struct pk_sort_part {
    _Alignas(64) int64_t entries; /* packing leaves these where the part's rows begin */
    uint64_t ones, zeros;         /* the bits that are 1 in some key, and those that are 0 */
    int64_t first_row, end_row;   /* where its sorted entries unpack to */
} pk_sort_part;

/* One cloud's keys and results. */
typedef struct pk_entry_list {
    const char *keys;
    int key_size;
    bool is_signed, has_streaks;
    int payload_bits;
    uint64_t varying, common; /* the bits in which keys differ, and those that are 1 in all */
    int64_t rows, count, part_count;
    pk_sort_part *parts;
    uint64_t *entries;
    void *sorted_keys;
    int32_t *order;
} pk_entry_list;

/* pk_key_plus_one() of 4-byte keys, if they are signed. */
PK_INLINE vi pk_unsigned_keys(const pk_entry_list *list, vi keys) {
    return list->is_signed ? (vi)((vu)vi_max(keys, vi_splat(-1)) + 1) : keys;
}

PK_INLINE bool pk_entries_hold_keys(const pk_entry_list *list) {
    return pk_bit_width(list->varying) + list->payload_bits <= 64;
}

#define pk_pack_entries PK_VARIANT(pk_pack_entries)
#define pk_load_high_bits PK_VARIANT(pk_load_high_bits)
#define pk_unpack_entries PK_VARIANT(pk_unpack_entries)

/* Makes the entries, and fills in what describes them. */
void pk_pack_entries(const pk_context *ctx, pk_entry_list *list);

/* These two need the entries in one piece, as any pass of the sort leaves them. The first gives
 * each entry the bits of its 8-byte key from `shift` on. */
void pk_load_high_bits(const pk_context *ctx, const pk_entry_list *list, int shift);
void pk_unpack_entries(const pk_context *ctx, const pk_entry_list *list);

#endif
