/* Pins the shared-memory layout and the constants that released copies of libcsamp and csamp.h
 * use. Changing the layout requires a new PROTOCOL_VERSION, and a recorder that still reads this
 * one. */
#include "common/protocol/zones.h"
#include "libcsamp/csamp.h"

#define ASSERT_OFFSET(type, member, offset) static_assert(offsetof(struct type, member) == (offset))

static_assert(CSAMP_TOTAL_TIME == 0 && CSAMP_SELF_TIME == 1);
static_assert(CSAMP_UP == 0 && CSAMP_DOWN == 1 && CSAMP_IN == 2 && CSAMP_OUT == 3);

static_assert(PROTOCOL_VERSION == 2);
static_assert(RENDEZVOUS_MAGIC == 0x6362706d61736389 && REGION_MAGIC == 0x6772706d61736389);
static_assert(LIBRARY_OFF == 0 && LIBRARY_NEEDS_REFRESH == 1);
static_assert(REJECTION_NONE == 0 && REJECTION_BUSY == 1 && REJECTION_NO_RESOURCES == 2);
static_assert(SLOT_FREE == 0 && SLOT_LIVE == 1 && SLOT_ENDED == 2);
static_assert(ZONE_ERROR_UNMATCHED_END == 0 && ZONE_ERROR_UNMATCHED_BEGIN == 1);
static_assert(ZONE_ERROR_OVERFLOW == 2 && ZONE_ERROR_UNCOUNTED == 3);

static_assert(sizeof(struct rendezvous_block) == 64);
ASSERT_OFFSET(rendezvous_block, magic, 0);
ASSERT_OFFSET(rendezvous_block, version, 8);
ASSERT_OFFSET(rendezvous_block, requester_pid, 12);
ASSERT_OFFSET(rendezvous_block, self, 16);
ASSERT_OFFSET(rendezvous_block, state, 24);
ASSERT_OFFSET(rendezvous_block, rejection_reason, 32);
ASSERT_OFFSET(rendezvous_block, offered_fd, 36);

static_assert(sizeof(struct shared_zone) == 64);
ASSERT_OFFSET(shared_zone, calls, 0);
ASSERT_OFFSET(shared_zone, clock, 8);
ASSERT_OFFSET(shared_zone, first_ticks, 16);
ASSERT_OFFSET(shared_zone, inverted_min_ticks, 24);
ASSERT_OFFSET(shared_zone, max_ticks, 32);
ASSERT_OFFSET(shared_zone, function_addr, 40);
ASSERT_OFFSET(shared_zone, name_offset, 48);
ASSERT_OFFSET(shared_zone, parent, 52);
ASSERT_OFFSET(shared_zone, thread_plus_one, 56);

static_assert(sizeof(struct shared_thread) == 64);
ASSERT_OFFSET(shared_thread, state, 0);
ASSERT_OFFSET(shared_thread, tid, 4);
ASSERT_OFFSET(shared_thread, open_zone, 8);
ASSERT_OFFSET(shared_thread, name, 12);
ASSERT_OFFSET(shared_thread, acquired_ticks, 32);
ASSERT_OFFSET(shared_thread, interval_start_ticks, 40);

static_assert(sizeof(struct shared_span) == 24);
ASSERT_OFFSET(shared_span, start_ticks, 0);
ASSERT_OFFSET(shared_span, end_ticks, 8);
ASSERT_OFFSET(shared_span, zone, 16);
ASSERT_OFFSET(shared_span, sequence, 20);

static_assert(sizeof(struct interval_ring) == 3145792);
ASSERT_OFFSET(interval_ring, count, 0);
ASSERT_OFFSET(interval_ring, spans, 8);

static_assert(sizeof(struct shared_zone_error) == 8);
ASSERT_OFFSET(shared_zone_error, count, 0);
ASSERT_OFFSET(shared_zone_error, zone, 4);

static_assert(sizeof(struct shared_region) == 148636800);
ASSERT_OFFSET(shared_region, magic, 0);
ASSERT_OFFSET(shared_region, version, 8);
ASSERT_OFFSET(shared_region, pid, 12);
ASSERT_OFFSET(shared_region, heartbeat, 16);
ASSERT_OFFSET(shared_region, recorder_detached, 20);
ASSERT_OFFSET(shared_region, call_limit, 24);
ASSERT_OFFSET(shared_region, syncs_completed, 28);
ASSERT_OFFSET(shared_region, needs_intervals, 32);
ASSERT_OFFSET(shared_region, abandoned, 36);
ASSERT_OFFSET(shared_region, thread_count, 40);
ASSERT_OFFSET(shared_region, zone_count, 44);
ASSERT_OFFSET(shared_region, syncs_requested, 48);
ASSERT_OFFSET(shared_region, errors, 52);
ASSERT_OFFSET(shared_region, frame_count, 84);
ASSERT_OFFSET(shared_region, call_count, 88);
ASSERT_OFFSET(shared_region, threads, 128);
ASSERT_OFFSET(shared_region, zones, 262272);
ASSERT_OFFSET(shared_region, frames, 67371136);
ASSERT_OFFSET(shared_region, calls, 68944000);
ASSERT_OFFSET(shared_region, intervals, 81526912);
ASSERT_OFFSET(shared_region, names, 131859584);
