/* Memory between guard pages, which tests can also lock as a whole. */
#ifndef TESTS_PAGES_H
#define TESTS_PAGES_H

#include <stdbool.h>
#include <stddef.h>

#define POISON 0xA5

typedef enum side { HOST_SIDE, DEVICE_SIDE } side;

/* `size` poisoned bytes that touch the guard page after them, or else the one before. NULL if the
 * system refuses. */
char *map_guarded(size_t size, bool at_end, side owner);

/* `memory` is what map_guarded() returned. */
void unmap_guarded(const void *memory);

void set_accessible(side owner, bool accessible);

#endif
