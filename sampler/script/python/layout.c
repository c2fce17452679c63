#include "sampler/script/python/layout.h"

#include "common/base/memory.h"

#include <string.h>

constexpr unsigned FIRST_PUBLISHING_VERSION = 13;
constexpr uint32_t MAX_OFFSET = 1U << 20;

static const struct python_layout fixed_layouts[] = {
    {.minor_version = 11,
     .runtime_interpreters = 40,
     .interpreter_next = 0,
     .interpreter_threads = 16,
     .thread_next = 8,
     .thread_native_id = 160,
     .thread_frame = 56,
     .cframe_frame = 8,
     .cframe_previous = 16,
     .frame_previous = 48,
     .frame_code = 32,
     .frame_instruction = 56,
     .frame_owner = 69,
     .frame_is_entry = 68,
     .code_first_line = 72,
     .code_file = 112,
     .code_name = 128,
     .code_line_table = 136,
     .code_bytecode = 184,
     .object_type = 8,
     .type_name = 24,
     .bytes_size = 16,
     .bytes_data = 32,
     .string_length = 16,
     .string_state = 32,
     .string_ascii_data = 48,
     .string_compact_data = 72,
     .string_kind_shift = 2},
    {.minor_version = 12,
     .runtime_interpreters = 40,
     .interpreter_next = 0,
     .interpreter_threads = 72,
     .thread_next = 8,
     .thread_native_id = 144,
     .thread_frame = 56,
     .cframe_frame = 0,
     .cframe_previous = 8,
     .frame_previous = 8,
     .frame_code = 0,
     .frame_instruction = 56,
     .frame_owner = 70,
     .code_first_line = 68,
     .code_file = 112,
     .code_name = 128,
     .code_line_table = 136,
     .code_bytecode = 192,
     .object_type = 8,
     .type_name = 24,
     .bytes_size = 16,
     .bytes_data = 32,
     .string_length = 16,
     .string_state = 32,
     .string_ascii_data = 40,
     .string_compact_data = 56,
     .string_kind_shift = 2},
};

/* _Py_DebugOffsets is a sequence of 64-bit words, whose order changes between minor versions. */
enum { WORD_COOKIE, WORD_VERSION, WORD_FREE_THREADED };

#define MEMBER(name) offsetof(struct python_layout, name)

static const struct published_offset {
    size_t member;
    uint8_t word_indexes[PYTHON_MAX_MINOR_VERSION - FIRST_PUBLISHING_VERSION + 1]; /* 0 if absent */
} published_offsets[] = {
    {MEMBER(runtime_interpreters), {5, 5, 5}},   {MEMBER(interpreter_next), {8, 8, 8}},
    {MEMBER(interpreter_threads), {9, 9, 9}},    {MEMBER(thread_next), {21, 24, 24}},
    {MEMBER(thread_native_id), {25, 28, 31}},    {MEMBER(thread_frame), {23, 26, 26}},
    {MEMBER(frame_previous), {29, 32, 40}},      {MEMBER(frame_code), {30, 33, 41}},
    {MEMBER(frame_instruction), {31, 34, 42}},   {MEMBER(frame_owner), {33, 36, 44}},
    {MEMBER(frame_bytecode_index), {0, 38, 46}}, {MEMBER(code_bytecode_copies), {0, 49, 57}},
    {MEMBER(code_first_line), {39, 44, 52}},     {MEMBER(code_file), {35, 40, 48}},
    {MEMBER(code_name), {37, 42, 50}},           {MEMBER(code_line_table), {38, 43, 51}},
    {MEMBER(code_bytecode), {43, 48, 56}},       {MEMBER(object_type), {45, 51, 59}},
    {MEMBER(type_name), {47, 53, 61}},           {MEMBER(bytes_size), {65, 75, 87}},
    {MEMBER(bytes_data), {66, 76, 88}},          {MEMBER(string_length), {69, 79, 91}},
    {MEMBER(string_state), {68, 78, 90}},        {MEMBER(string_ascii_data), {70, 80, 92}},
};

uint32_t python_get_published_version(const uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT])
{
    bool has_cookie = memcmp(&debug_words[WORD_COOKIE], "xdebugpy", sizeof *debug_words) == 0;
    return has_cookie ? (uint32_t)debug_words[WORD_VERSION] : 0;
}

static bool is_layout_valid(const struct python_layout *layout)
{
    const uint32_t frame_offsets[] = {layout->frame_previous, layout->frame_code,
                                      layout->frame_instruction, layout->frame_owner,
                                      layout->frame_bytecode_index};
    for (size_t i = 0; i < COUNT_OF(frame_offsets); i++)
        if (frame_offsets[i] > PYTHON_MAX_FRAME_BYTES - sizeof(uint64_t))
            return false;
    return layout->code_first_line < layout->code_file && layout->code_file < layout->code_name &&
           layout->code_name < layout->code_line_table &&
           layout->code_line_table - layout->code_first_line <=
               PYTHON_MAX_IDENTITY_BYTES - sizeof(uint64_t);
}

bool python_layout_init(struct python_layout *layout, unsigned minor_version,
                        const uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT])
{
    if (minor_version < PYTHON_MIN_MINOR_VERSION || minor_version > PYTHON_MAX_MINOR_VERSION)
        return false;
    if (minor_version < FIRST_PUBLISHING_VERSION) {
        *layout = fixed_layouts[minor_version - PYTHON_MIN_MINOR_VERSION];
        return true;
    }
    if (python_get_published_version(debug_words) >> 16 != (3U << 8 | minor_version))
        return false;
    *layout = (struct python_layout){.minor_version = minor_version};
    for (size_t i = 0; i < COUNT_OF(published_offsets); i++) {
        const struct published_offset *row = &published_offsets[i];
        uint8_t index = row->word_indexes[minor_version - FIRST_PUBLISHING_VERSION];
        uint64_t offset = index ? debug_words[index] : 0;
        if (offset > MAX_OFFSET)
            return false;
        *(uint32_t *)((char *)layout + row->member) = (uint32_t)offset;
    }
    /* PyCompactUnicodeObject adds utf8_length and utf8 to PyASCIIObject. */
    layout->string_compact_data = layout->string_ascii_data + 2 * sizeof(uint64_t);
    /* There, `interned` has a byte of its own. */
    layout->string_kind_shift = debug_words[WORD_FREE_THREADED] && minor_version >= 14 ? 8 : 2;
    return is_layout_valid(layout);
}
