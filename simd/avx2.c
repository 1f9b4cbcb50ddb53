/* The table of avx2.h, which each file would otherwise repeat. */
#include <stdint.h>

#define PK_BEFORE(bits, lane) __builtin_popcount((bits) & ((1U << (lane)) - 1))
#define PK_PLACE(b, lane)                                                                          \
    (lane##U << 4 * ((b) >> (lane)&1 ? PK_BEFORE(b, lane) : 7 - PK_BEFORE(~(b), lane)))
#define PK_ORDER_1(b)                                                                              \
    (PK_PLACE(b, 1) | PK_PLACE(b, 2) | PK_PLACE(b, 3) | PK_PLACE(b, 4) | PK_PLACE(b, 5) |          \
     PK_PLACE(b, 6) | PK_PLACE(b, 7))
#define PK_ORDER_4(b) PK_ORDER_1(b), PK_ORDER_1((b) + 1), PK_ORDER_1((b) + 2), PK_ORDER_1((b) + 3)
#define PK_ORDER_16(b) PK_ORDER_4(b), PK_ORDER_4((b) + 4), PK_ORDER_4((b) + 8), PK_ORDER_4((b) + 12)
#define PK_ORDER_64(b)                                                                             \
    PK_ORDER_16(b), PK_ORDER_16((b) + 16), PK_ORDER_16((b) + 32), PK_ORDER_16((b) + 48)

const uint32_t pk_lane_orders[256] = {PK_ORDER_64(0), PK_ORDER_64(64), PK_ORDER_64(128),
                                      PK_ORDER_64(192)};
