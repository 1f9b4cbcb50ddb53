#include "blocks/unique.h"

/* Which of `count` items, at most a word's, have another key than the item before. */
PK_INLINE uint32_t find_changes(const pk_unique *unique, int64_t item, int64_t count) {
    uint32_t changes = 0;
    if (unique->sorter.key_size == 4) {
        const int32_t *keys = (const int32_t *)unique->sorter.keys + item;
        for (int64_t i = 0; i < count; i += PK_LANES)
            changes |= vm_bits(vm_not(vi_eq(vi_load(keys + i), vi_load(keys + i - 1)))) << i;
        return changes & pk_low_bits(count);
    }
    const int64_t *keys = (const int64_t *)unique->sorter.keys + item;
    for (int64_t i = 0; i < count; i++)
        changes |= (uint32_t)(keys[i] != keys[i - 1]) << i;
    return changes;
}

/* The items are words. Negative keys are equal and sort first, so none of them is a change. */
PK_PHASE void mark_heads(const pk_unique *shared, pk_span span) {
    const pk_unique unique = *shared;
    const pk_batch *batch = &unique.sorter.batch;
    pk_span items = {span.begin * PK_WORD_BITS, pk_min(span.end * PK_WORD_BITS, batch->total), 0};
    uint32_t *words = unique.heads.words, heads = 0;
    PK_FOR_EACH_PIECE (piece, batch, items) {
        for (int64_t row = piece.begin, count = 0; row < piece.end; row += count) {
            int64_t item = piece.first + row, bit = item % PK_WORD_BITS;
            count = row == 0 ? 1 : pk_min(piece.end - row, PK_WORD_BITS - bit);
            uint32_t found =
                row == 0 ? pk_sorted_key(&unique, item) >= 0 : find_changes(&unique, item, count);
            heads = (bit == 0 ? 0 : heads) | found << bit;
            words[item / PK_WORD_BITS] = heads;
        }
    }
    if (span.end == unique.heads.word_count && batch->total % PK_WORD_BITS == 0)
        words[span.end - 1] = 0;
}

void pk_find_unique(pk_context *ctx, const pk_unique *unique, const void *keys) {
    pk_sort_signed(ctx, &unique->sorter, keys);
    PK_LAUNCH(ctx, mark_heads, unique, unique->heads.word_count, 6);
    pk_count_marks(ctx, &unique->heads);
}
