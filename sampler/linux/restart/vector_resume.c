#include "sampler/linux/restart/vector_resume.h"

#include "sampler/linux/procfs/proc.h"

#include <limits.h>

/* Word indexes. MMSGHDR_LENGTH is a 32-bit field. */
enum { IOVEC_BASE, IOVEC_SIZE };
enum { MSGHDR_VECTOR = 2, MSGHDR_COUNT, MSGHDR_CONTROL, MMSGHDR_LENGTH = 7 };

struct vector {
    uint64_t runtime_addr, count;
};

static uint64_t load_word(const struct interrupted_syscall *interrupted, const uint8_t *words,
                          size_t index)
{
    uint64_t value = 0;
    memcpy(&value, words + index * interrupted->pointer_size, interrupted->pointer_size);
    return value;
}

static void store_word(const struct interrupted_syscall *interrupted, uint8_t *words, size_t index,
                       uint64_t value)
{
    memcpy(words + index * interrupted->pointer_size, &value, interrupted->pointer_size);
}

static bool read_words(const struct interrupted_syscall *interrupted, uint64_t runtime_addr,
                       uint8_t *words, size_t count)
{
    return read_target_memory(interrupted->tid, runtime_addr, words,
                              count * interrupted->pointer_size);
}

/* The part of a vector that has not been transferred. */
struct vector_rest {
    uint64_t first_addr, first_size; /* the rest of the element in which the call ended */
    struct vector later;             /* the elements after that one */
    uint64_t total_size;
};

/* Returns false if no byte remains after the first `done_bytes`. */
static bool find_remaining_iovecs(const struct interrupted_syscall *interrupted,
                                  struct vector vector, uint64_t done_bytes,
                                  struct vector_rest *rest)
{
    uint8_t words[IOV_MAX * IOVEC_WORDS * 8];
    *rest = (struct vector_rest){};
    if (!done_bytes || done_bytes >= MAX_TRANSFER_BYTES || vector.count > IOV_MAX ||
        !read_words(interrupted, vector.runtime_addr, words, vector.count * IOVEC_WORDS))
        return false;
    for (size_t i = 0; i < vector.count; i++) {
        uint64_t size = load_word(interrupted, words, i * IOVEC_WORDS + IOVEC_SIZE);
        uint64_t skipped_bytes = MIN(done_bytes, size);
        done_bytes -= skipped_bytes;
        if (!rest->total_size) {
            rest->first_addr =
                load_word(interrupted, words, i * IOVEC_WORDS + IOVEC_BASE) + skipped_bytes;
            rest->first_size = size - skipped_bytes;
            rest->later = (struct vector){vector.runtime_addr +
                                              (i + 1) * IOVEC_WORDS * interrupted->pointer_size,
                                          vector.count - i - 1};
        }
        rest->total_size += size - skipped_bytes;
    }
    return rest->total_size;
}

/* Puts the partial element at the start of the scratch. The stub transfers it first, and then the
 * later elements from the program's own vector. */
static void store_first_element(const struct interrupted_syscall *interrupted,
                                const struct vector_rest *rest, struct rerun *rerun)
{
    store_word(interrupted, rerun->scratch, IOVEC_BASE, rest->first_addr);
    store_word(interrupted, rerun->scratch, IOVEC_SIZE, rest->first_size);
    rerun->continuation = rest->later.count ? (int64_t)rest->first_size : RERUN_SINGLE_CALL;
}

static bool find_remaining_argument_iovecs(const struct interrupted_syscall *interrupted,
                                           struct vector_rest *rest)
{
    const struct system_call *call = &interrupted->call;
    return find_remaining_iovecs(interrupted,
                                 (struct vector){call->arguments[1], call->arguments[2]},
                                 (uint64_t)call->result, rest);
}

enum resume_plan resume_vector(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    struct vector_rest rest;
    if (!find_remaining_argument_iovecs(interrupted, &rest))
        return RESUME_NOT_NEEDED;
    store_first_element(interrupted, &rest, rerun);
    rerun->arguments[1] = rerun->scratch_addr;
    rerun->arguments[2] = 1;
    rerun->second_arguments[0] = rest.later.runtime_addr;
    rerun->second_arguments[1] = rest.later.count;
    return RESUME_IN_STUB;
}

enum resume_plan resume_vector_prefix(const struct interrupted_syscall *interrupted,
                                      uint64_t max_bytes, struct rerun *rerun)
{
    struct vector_rest rest;
    if (!find_remaining_argument_iovecs(interrupted, &rest))
        return RESUME_NOT_NEEDED;
    size_t element_size = IOVEC_WORDS * interrupted->pointer_size;
    size_t count = MIN(1 + rest.later.count, MAX_SCRATCH_BYTES / element_size);
    store_first_element(interrupted, &rest, rerun);
    if (count > 1 && !read_words(interrupted, rest.later.runtime_addr,
                                 rerun->scratch + element_size, (count - 1) * IOVEC_WORDS))
        return RESUME_NOT_NEEDED;
    uint64_t remaining_bytes = MIN(max_bytes, rest.total_size);
    for (size_t i = 0; i < count; i++) {
        size_t index = i * IOVEC_WORDS + IOVEC_SIZE;
        uint64_t size = MIN(remaining_bytes, load_word(interrupted, rerun->scratch, index));
        store_word(interrupted, rerun->scratch, index, size);
        remaining_bytes -= size;
    }
    rerun->continuation = RERUN_SINGLE_CALL;
    rerun->arguments[1] = rerun->scratch_addr;
    rerun->arguments[2] = count;
    return remaining_bytes ? RESUME_IMPOSSIBLE : RESUME_IN_STUB;
}

static struct vector get_header_vector(const struct interrupted_syscall *interrupted,
                                       const uint8_t *header)
{
    return (struct vector){load_word(interrupted, header, MSGHDR_VECTOR),
                           load_word(interrupted, header, MSGHDR_COUNT)};
}

/* Stores two headers of `header_words` each after the partial element: one for that element, and
 * one for the later ones. The address and the ancillary data went with the first bytes, so neither
 * header has any. Points argument 1 at the first header. */
static void store_headers(const struct interrupted_syscall *interrupted,
                          const struct vector_rest *rest, size_t header_words, struct rerun *rerun)
{
    size_t first = IOVEC_WORDS, second = first + header_words;
    store_first_element(interrupted, rest, rerun);
    store_word(interrupted, rerun->scratch, first + MSGHDR_VECTOR, rerun->scratch_addr);
    store_word(interrupted, rerun->scratch, first + MSGHDR_COUNT, 1);
    store_word(interrupted, rerun->scratch, second + MSGHDR_VECTOR, rest->later.runtime_addr);
    store_word(interrupted, rerun->scratch, second + MSGHDR_COUNT, rest->later.count);
    rerun->arguments[1] = rerun->scratch_addr + first * interrupted->pointer_size;
}

enum resume_plan resume_message(const struct interrupted_syscall *interrupted, bool is_receive,
                                struct rerun *rerun)
{
    uint8_t header[MSGHDR_WORDS * 8];
    struct vector_rest rest;
    if (!read_words(interrupted, interrupted->call.arguments[1], header, MSGHDR_WORDS) ||
        !find_remaining_iovecs(interrupted, get_header_vector(interrupted, header),
                               (uint64_t)interrupted->call.result, &rest))
        return RESUME_NOT_NEEDED;
    /* The kernel has overwritten the size of the control buffer, so descriptors that arrive with
     * the remaining bytes would be lost. */
    if (is_receive && load_word(interrupted, header, MSGHDR_CONTROL))
        return RESUME_IMPOSSIBLE;
    store_headers(interrupted, &rest, MSGHDR_WORDS, rerun);
    rerun->second_arguments[0] = rerun->arguments[1] + MSGHDR_WORDS * interrupted->pointer_size;
    rerun->second_arguments[1] = rerun->arguments[2];
    return RESUME_IN_STUB;
}

/* Returns the program's mmsghdr array without its first `done_count` elements. */
static struct vector skip_messages(const struct interrupted_syscall *interrupted,
                                   uint64_t done_count)
{
    const uint64_t *arguments = interrupted->call.arguments;
    uint64_t count = MIN((uint64_t)(uint32_t)arguments[2], (uint64_t)IOV_MAX);
    return (struct vector){arguments[1] + done_count * MMSGHDR_WORDS * interrupted->pointer_size,
                           subtract_saturating(count, done_count)};
}

enum resume_plan resume_batch(const struct interrupted_syscall *interrupted, struct rerun *rerun)
{
    struct vector later = skip_messages(interrupted, (uint64_t)rerun->partial_result);
    rerun->arguments[1] = later.runtime_addr;
    rerun->arguments[2] = later.count;
    return rerun->partial_result && later.count ? RESUME_IN_STUB : RESUME_NOT_NEEDED;
}

/* True if the stub is returning from the first call of a RERUN_PARTIAL_MESSAGE. */
static bool is_sending_partial_message(const struct interrupted_syscall *interrupted)
{
    uint64_t start = interrupted->call.arguments[1];
    uint64_t end =
        start + skip_messages(interrupted, 0).count * MMSGHDR_WORDS * interrupted->pointer_size;
    const struct system_call *stub_call = interrupted->stub_call;
    return stub_call && (stub_call->arguments[1] < start || stub_call->arguments[1] > end);
}

/* Stores the msg_len that the stub was about to store. The stub would store the same value, so it
 * is correct whether or not the tracer survives to replace the rerun. */
static bool update_message_length(const struct interrupted_syscall *interrupted,
                                  uint64_t header_addr)
{
    uint8_t words[2 * MMSGHDR_WORDS * 8 + sizeof(struct message_lengths)] = {};
    size_t size = 2 * MMSGHDR_WORDS * interrupted->pointer_size + sizeof(struct message_lengths);
    if (!read_target_memory(interrupted->tid, interrupted->stub_call->arguments[1], words, size))
        return false;
    uint32_t length = (uint32_t)(load_word(interrupted, words, MMSGHDR_LENGTH) +
                                 load_word(interrupted, words, MMSGHDR_WORDS + MMSGHDR_LENGTH) +
                                 load_word(interrupted, words, 2 * MMSGHDR_WORDS));
    return write_target_memory(interrupted->tid,
                               header_addr + (uint64_t)MMSGHDR_LENGTH * interrupted->pointer_size,
                               &length, sizeof length);
}

enum resume_plan resume_stream_batch(const struct interrupted_syscall *interrupted,
                                     struct rerun *rerun)
{
    bool is_in_partial_message = is_sending_partial_message(interrupted);
    if (is_in_partial_message)
        rerun->partial_result -= interrupted->stub_call->result;
    if (!rerun->partial_result)
        return RESUME_NOT_NEEDED;
    struct vector later = skip_messages(interrupted, (uint64_t)rerun->partial_result);
    uint64_t header_addr = later.runtime_addr - MMSGHDR_WORDS * interrupted->pointer_size;
    uint8_t header[MMSGHDR_WORDS * 8];
    if ((is_in_partial_message && !update_message_length(interrupted, header_addr)) ||
        !read_words(interrupted, header_addr, header, MMSGHDR_WORDS))
        return RESUME_NOT_NEEDED;
    uint32_t sent_bytes = (uint32_t)load_word(interrupted, header, MMSGHDR_LENGTH);
    struct vector_rest rest;
    if (!find_remaining_iovecs(interrupted, get_header_vector(interrupted, header), sent_bytes,
                               &rest))
        return resume_batch(interrupted, rerun);

    struct message_lengths lengths = {sent_bytes, (uint32_t)(sent_bytes + rest.total_size)};
    store_headers(interrupted, &rest, MMSGHDR_WORDS, rerun);
    memcpy(rerun->scratch + (IOVEC_WORDS + 2 * MMSGHDR_WORDS) * interrupted->pointer_size, &lengths,
           sizeof lengths);
    rerun->continuation = RERUN_PARTIAL_MESSAGE;
    rerun->arguments[2] = rest.later.count ? 2 : 1;
    rerun->second_arguments[0] = later.runtime_addr;
    rerun->second_arguments[1] = later.count;
    return RESUME_IN_STUB;
}
