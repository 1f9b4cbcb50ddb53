/* With an arena and one thread, the demo's whole pipeline makes no heap call. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline.h"

static int heap_calls;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) { return heap_calls++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return heap_calls++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return heap_calls++, __libc_realloc(old, size); }
void *memalign(size_t to, size_t size) { return heap_calls++, __libc_memalign(to, size); }
void *aligned_alloc(size_t to, size_t size) { return memalign(to, size); }
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

/* Returns the heap calls made. */
static int run(pk_context_options options, const frame *street, detection *result, size_t *needed) {
    int before = heap_calls;
    pk_context *ctx = NULL;
    if (pk_create(&options, &ctx) != PK_OK || run_pipeline(ctx, street, result) != PK_OK)
        errx(1, "%s", pk_error(ctx));
    *needed = pk_arena_size(ctx);
    pk_destroy(ctx);
    return heap_calls - before;
}

int main(void) {
    static frame street;
    static detection result;
    if (!simulate_street(1, &street) || !prepare_detection(&street, &result))
        errx(1, "out of memory");
    pk_context_options options = {.threads = 1};
    size_t needed = 0;
    if (run(options, &street, &result, &needed) == 0)
        errx(1, "the library's own heap calls go uncounted");

    options.arena = malloc(needed);
    options.arena_size = needed;
    int calls = run(options, &street, &result, &needed);
    printf("%d heap calls with an arena of %zu bytes\n", calls, needed);
    free(options.arena);
    return calls != 0 || result.kept_count == 0;
}
