/* How large the queues of a link are, and what they pin. A device may force smaller ones. */
#ifndef RDMA_SIZES_H
#define RDMA_SIZES_H

#include "base/util.h"

/* A frame's buffer, with the header. Both counts are powers of two, and hold for each direction. */
#define SLOT_BYTES 2048U
#define SLOT_HEADER_BYTES 4U
#define SLOTS_MAX 32U
#define SLOTS_MIN 8U

/* One below a power of two, because some providers add an entry and then round up. */
#define SEND_DEPTH_MAX 127U
#define CQ_ENTRIES_MAX 4095U

/* No attribute gives the inline limit, so a QP asks for each of these until it is granted. */
#define INLINE_SIZES 192, 96, 64, 48, 0

/* No verb tells what a provider pins for a queue, so these are estimates. */
#define QP_PINNED_BYTES (48 * KIB)
#define CQ_PINNED_BYTES (264 * KIB)
#define LINK_PINNED_BYTES (QP_PINNED_BYTES + UINT64_C(2) * SLOTS_MAX * SLOT_BYTES)

#endif
