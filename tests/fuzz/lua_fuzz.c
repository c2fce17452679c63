/* Reads a Lua stack from the input (see lua_heap.h), or detects an interpreter if it is an ELF
 * file. */
#include "sampler/script/lua/luajit_interpreter.h"
#include "sampler/script/lua/puc_interpreter.h"
#include "sampler/script/lua/runtimes.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/lua_heap.h"

#include <fcntl.h>

constexpr uint64_t EVALUATOR_ADDR = 0x1000;
constexpr uint64_t EVALUATOR_BYTES = 0x100;
constexpr size_t NATIVE_FRAME_COUNT = 3;
constexpr unsigned RSP = 7;
/* The last walks trust the calls that the earlier ones have cached. */
constexpr unsigned WALK_COUNT = 11;

/* The heap is followed by zeroes, so that its last page is readable. */
static size_t read_ranges(void *context, const struct memory_range *ranges, size_t count,
                          uint8_t *bytes)
{
    const struct byte_reader *heap = context;
    size_t heap_size = reader_get_remaining(heap), total_size = 0;
    for (size_t i = 0; i < count && ranges[i].start - HEAP_ADDR < heap_size; i++) {
        size_t offset = ranges[i].start - HEAP_ADDR;
        memset(bytes + total_size, 0, ranges[i].size);
        memcpy(bytes + total_size, heap->next + offset, MIN(ranges[i].size, heap_size - offset));
        total_size += ranges[i].size;
    }
    return total_size;
}

static void read_stack(struct script_walk walk, const struct heap_header *header)
{
    const struct script_runtime *runtime = walk.interpreter->runtime;
    static const struct code_region region;
    struct unwind_frame frames[NATIVE_FRAME_COUNT];
    struct unwind_registers registers[NATIVE_FRAME_COUNT];
    struct unwind_registers current = {.known = UINT16_MAX,
                                       .pc = header->pc ? header->pc : EVALUATOR_ADDR};
    memcpy(current.value, header->registers, sizeof header->registers);
    for (size_t i = 0; i < NATIVE_FRAME_COUNT; i++) {
        frames[i] = (struct unwind_frame){current.pc - (i > 0), &region, current.value[RSP]};
        registers[i] = current;
        if (!runtime->unwind_generated_code || !runtime->unwind_generated_code(&walk, &current)) {
            current.pc = EVALUATOR_ADDR + 1;
            current.value[RSP] += 16;
        }
    }
    walk.native_frames = frames;
    walk.native_registers = registers;
    walk.native_count = NATIVE_FRAME_COUNT;
    runtime->read_stack(&walk);
    runtime->verify_stack(&walk);
    uint32_t previous_index = 0;
    array_for_each(frame, &walk.frames) {
        REQUIRE(frame->function && frame->native_index >= previous_index &&
                frame->native_index < NATIVE_FRAME_COUNT);
        previous_index = frame->native_index;
    }
    array_deinit(&walk.frames);
}

static void read_heap(struct byte_reader heap)
{
    struct heap_header header;
    memcpy(&header, heap.next, sizeof header);
    struct puc_interpreter puc = {.base.runtime = &puc_lua_runtime,
                                  .layout = puc_find_layout((unsigned)header.minor_version),
                                  .evaluator = {EVALUATOR_ADDR, EVALUATOR_ADDR + EVALUATOR_BYTES},
                                  .state_slot_offset = -8};
    struct luajit_interpreter luajit = {
        .base = {.runtime = &luajit_runtime,
                 .inexact_cfi_vaddr = EVALUATOR_ADDR,
                 .inexact_cfi_size = EVALUATOR_BYTES},
        .ffi_call_vaddr = EVALUATOR_ADDR + EVALUATOR_BYTES / 2,
        .trace_entry_vaddr = EVALUATOR_ADDR + 16,
        .traces_offset = offsetof(struct heap_global, traces_addr),
        .jit_base_offset = offsetof(struct heap_global, jit_base_addr),
        .current_thread_offset = offsetof(struct heap_global, current_thread_addr)};
    void *cache = nullptr;
    struct memory_plan plan = {};
    struct script_walk walk = {.interpreter = puc.layout ? &puc.base : &luajit.base,
                               .memory = memory_cache_create(),
                               .functions = function_table_create(),
                               .cache = &cache,
                               .defers_checks = true};
    for (unsigned i = 0; i < WALK_COUNT; i++) {
        memory_cache_begin_walk(walk.memory, (struct memory_source){read_ranges, &heap}, &plan);
        read_stack(walk, &header);
        memory_cache_end_walk(walk.memory);
    }
    walk.interpreter->runtime->destroy_cache(cache);
    function_table_destroy(walk.functions);
    memory_cache_destroy(walk.memory);
}

static void detect_interpreters(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error error;
    if (!elf_file_init(&file, open(write_memory_file(data, size), O_RDONLY), ELF_C_READ, "",
                       &error))
        return;
    free(puc_detect(&file, "liblua.so"));
    free(luajit_detect(&file, "/bin/game"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < sizeof(struct heap_header))
        return 0;
    if (memcmp(data, ELFMAG, SELFMAG) == 0)
        detect_interpreters(data, size);
    else
        read_heap(reader_from_bytes(data, size));
    return 0;
}
