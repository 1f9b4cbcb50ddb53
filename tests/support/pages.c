#include "pages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct mapping {
    char *start, *memory;
    size_t length; /* without the guards */
    side owner;
} mapping;

enum { MAX_MAPPINGS = 256 };
static mapping mappings[MAX_MAPPINGS];
static int mapping_count;

char *map_guarded(size_t size, bool at_end, side owner) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), length = (size + page - 1) / page * page;
    char *guard = mmap(NULL, length + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guard == MAP_FAILED || mapping_count == MAX_MAPPINGS)
        return NULL;
    char *start = guard + page, *memory = at_end ? start + length - size : start;
    if (length > 0 && mprotect(start, length, PROT_READ | PROT_WRITE)) {
        munmap(guard, length + 2 * page);
        return NULL;
    }
    mappings[mapping_count++] = (mapping){start, memory, length, owner};
    return memset(memory, POISON, size);
}

void unmap_guarded(const void *memory) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (int i = 0; i < mapping_count; i++) {
        if (mappings[i].memory == memory) {
            munmap(mappings[i].start - page, mappings[i].length + 2 * page);
            mappings[i] = mappings[--mapping_count];
            return;
        }
    }
    abort();
}

void set_accessible(side owner, bool accessible) {
    for (int i = 0; i < mapping_count; i++)
        if (mappings[i].owner == owner && mappings[i].length > 0 &&
            mprotect(mappings[i].start, mappings[i].length,
                     accessible ? PROT_READ | PROT_WRITE : PROT_NONE))
            abort();
}
