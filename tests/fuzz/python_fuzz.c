/* An input that is an ELF file goes to the detection of CPython. Any other is a byte that selects
 * the version, followed by the interpreter's memory, which starts with _PyRuntime. */
#include "sampler/script/python/python.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

constexpr uint64_t MEMORY_ADDR = 0x10000;
constexpr size_t MEMORY_BYTES = 2 * (size_t)PAGE_BYTES;
constexpr uint64_t STACK_ADDR = MEMORY_ADDR + 0xc00;
constexpr unsigned WALK_COUNT = 6;

static uint8_t memory[MEMORY_BYTES];

static size_t read_ranges(void *, const struct memory_range *ranges, size_t count, uint8_t *bytes)
{
    size_t size = 0;
    for (size_t i = 0; i < count; size += ranges[i++].size) {
        uint64_t offset = ranges[i].start - MEMORY_ADDR;
        if (offset >= MEMORY_BYTES || ranges[i].size > MEMORY_BYTES - offset)
            break;
        memcpy(bytes + size, memory + offset, ranges[i].size);
    }
    return size;
}

static void check_frames(const struct script_walk *walk)
{
    REQUIRE(walk->frames.count <= MAX_SCRIPT_FRAMES);
    array_for_each(frame, &walk->frames) {
        REQUIRE(strlen(frame->function->name) < MAX_SCRIPT_TEXT_BYTES);
        REQUIRE(strlen(frame->function->module.path) < MAX_SCRIPT_TEXT_BYTES);
    }
}

static void walk_repeatedly(const struct python_interpreter *python)
{
    const struct unwind_frame native_frames[] = {
        {.sp = STACK_ADDR}, {.sp = STACK_ADDR + 0x100}, {.sp = STACK_ADDR + 0x400}};
    uint64_t hints[SCRIPT_HINT_COUNT] = {};
    void *cache = nullptr;
    struct memory_plan plan = {};
    struct script_walk walk = {.interpreter = &python->base,
                               .native_frames = native_frames,
                               .native_count = COUNT_OF(native_frames),
                               .memory = memory_cache_create(),
                               .functions = function_table_create(),
                               .hints = hints,
                               .cache = &cache};
    for (unsigned i = 0; i < WALK_COUNT; i++) {
        /* The last walks find that cached objects have changed. */
        if (i == WALK_COUNT - 2)
            memcpy(memory, memory + PAGE_BYTES, PAGE_BYTES);
        walk.frames.count = 0;
        memory_cache_begin_walk(walk.memory, (struct memory_source){read_ranges, nullptr}, &plan);
        python_runtime.read_stack(&walk);
        python_runtime.verify_stack(&walk);
        memory_cache_end_walk(walk.memory);
        check_frames(&walk);
    }
    python_runtime.destroy_cache(cache);
    function_table_destroy(walk.functions);
    memory_cache_destroy(walk.memory);
    array_deinit(&walk.frames);
}

static void detect_in_file(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_deinit) struct elf_file elf = {};
    struct error error;
    int fd = open(write_memory_file(data, size), O_RDONLY | O_CLOEXEC);
    if (!elf_file_init(&elf, fd, ELF_C_READ, "input", &error))
        return;
    struct interpreter *interpreter = python_runtime.detect(&elf, "libpython3.so");
    if (interpreter)
        python_runtime.destroy(interpreter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0) {
        detect_in_file(data, size);
    } else if (size) {
        memset(memory, 0, sizeof memory);
        memcpy(memory, data + 1, MIN(size - 1, sizeof memory));
        uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT];
        memcpy(debug_words, memory, sizeof debug_words);
        struct python_interpreter python = {.runtime_vaddr = MEMORY_ADDR};
        if (python_layout_init(&python.layout, data[0], debug_words))
            walk_repeatedly(&python);
    }
    return 0;
}
