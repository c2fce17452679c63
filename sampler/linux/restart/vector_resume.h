/* Builds the arguments that resume a call with an iovec, a msghdr or an array of mmsghdr. The
 * program's structures must not change, so the adjusted ones are copies in `rerun->scratch`. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_VECTOR_RESUME_H
#define CSAMP_SAMPLER_LINUX_RESTART_VECTOR_RESUME_H

#include "sampler/linux/restart/syscall_table.h"

constexpr uint64_t MAX_TRANSFER_BYTES = 0x7ffff000; /* the kernel's limit for one call */

/* Sizes of the target's structures, in words of its pointer size. */
constexpr size_t IOVEC_WORDS = 2;
constexpr size_t MSGHDR_WORDS = 7;
constexpr size_t MMSGHDR_WORDS = 8;

constexpr size_t VECTOR_SCRATCH_BYTES = IOVEC_WORDS * 8;
constexpr size_t MESSAGE_SCRATCH_BYTES = (IOVEC_WORDS + 2 * MSGHDR_WORDS) * 8;
constexpr size_t BATCH_SCRATCH_BYTES = (IOVEC_WORDS + 2 * MMSGHDR_WORDS + 1) * 8;
static_assert(BATCH_SCRATCH_BYTES <= MAX_SCRATCH_BYTES);

/* For readv and writev: transfers all the remaining bytes. */
enum resume_plan resume_vector(const struct interrupted_syscall *interrupted, struct rerun *rerun);

/* For readv: transfers at most `max_bytes` more. Uses MAX_SCRATCH_BYTES. */
enum resume_plan resume_vector_prefix(const struct interrupted_syscall *interrupted,
                                      uint64_t max_bytes, struct rerun *rerun);

/* For sendmsg and recvmsg. */
enum resume_plan resume_message(const struct interrupted_syscall *interrupted, bool is_receive,
                                struct rerun *rerun);

/* For sendmmsg and recvmmsg: transfers the messages after the first `rerun->partial_result`. */
enum resume_plan resume_batch(const struct interrupted_syscall *interrupted, struct rerun *rerun);

/* For sendmmsg on a stream, where the last message that it counts may be partly sent. */
enum resume_plan resume_stream_batch(const struct interrupted_syscall *interrupted,
                                     struct rerun *rerun);

#endif
