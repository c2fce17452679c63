#include "sampler/script/lua/interleave.h"

/* Lua limits nested C calls to 200. This bounds the quadratic matching of threads. */
constexpr size_t MAX_EVALUATIONS = 1024;

struct lua_reader *lua_reader_begin(struct script_walk *walk)
{
    if (!*walk->cache)
        *walk->cache = allocate(1, sizeof(struct lua_reader));
    struct lua_reader *reader = *walk->cache;
    reader->walk = walk;
    reader->evaluations.count = reader->frames.count = 0;
    if (function_cache_is_full(&reader->cache)) {
        function_cache_deinit(&reader->cache);
        call_cache_deinit(&reader->calls);
    }
    call_cache_begin_walk(&reader->calls);
    return reader;
}

void lua_reader_destroy(void *cache)
{
    struct lua_reader *reader = cache;
    function_cache_deinit(&reader->cache);
    call_cache_deinit(&reader->calls);
    array_deinit(&reader->evaluations);
    array_deinit(&reader->frames);
    array_deinit(&reader->segment_ends);
    free(reader);
}

static size_t count_evaluations(const struct lua_reader *reader, uint64_t state_addr)
{
    size_t count = 0;
    array_for_each(evaluation, &reader->evaluations)
        count += evaluation->state_addr == state_addr;
    return count;
}

/* A call from C pushes its Lua frame and its native frame at different times, so the two lists may
 * differ at their inner ends. The outermost native frame also takes the segments that have none,
 * because their coroutine has yielded since they were entered. */
static void assign_segments(struct lua_reader *reader, uint64_t state_addr, size_t first_frame,
                            enum thread_extent extent)
{
    size_t remaining_count = count_evaluations(reader, state_addr);
    size_t segment_count = reader->segment_ends.count, segment_index = 0;
    if (extent == THREAD_MAY_BE_ENTERING && segment_count == remaining_count + 1)
        first_frame = reader->segment_ends.items[segment_index++];
    array_for_each(evaluation, &reader->evaluations) {
        if (evaluation->state_addr != state_addr)
            continue;
        size_t end_frame = first_frame;
        bool is_empty =
            extent != THREAD_TRUNCATED && remaining_count > segment_count - segment_index;
        if (!--remaining_count || (!is_empty && segment_index == segment_count))
            end_frame = reader->frames.count;
        else if (!is_empty)
            end_frame = reader->segment_ends.items[segment_index++];
        evaluation->first_frame = first_frame;
        evaluation->end_frame = first_frame = end_frame;
        evaluation->is_assigned = true;
    }
}

void lua_reader_add_frames(struct lua_reader *reader, read_thread_function *read_thread)
{
    struct script_walk *walk = reader->walk;
    walk->is_truncated |= reader->evaluations.count > MAX_EVALUATIONS;
    reader->evaluations.count = MIN(reader->evaluations.count, MAX_EVALUATIONS);
    array_for_each(evaluation, &reader->evaluations) {
        if (evaluation->is_assigned)
            continue;
        size_t first_frame = reader->frames.count;
        reader->segment_ends.count = 0;
        enum thread_extent extent = read_thread(reader, evaluation);
        walk->is_truncated |= extent == THREAD_TRUNCATED;
        assign_segments(reader, evaluation->state_addr, first_frame, extent);
    }
    array_for_each(evaluation, &reader->evaluations)
        for (size_t i = evaluation->first_frame; i < evaluation->end_frame; i++) {
            struct lua_frame frame = reader->frames.items[i];
            struct script_function *function =
                function_cache_get_function(&reader->cache, walk->functions, frame.function_index);
            if (!script_add_frame(walk, evaluation->native_index, function, frame.line))
                return;
        }
}
