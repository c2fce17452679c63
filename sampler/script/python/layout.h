/* The offsets of the members that csamp reads in the structs of a 64-bit CPython. */
#ifndef CSAMP_SAMPLER_SCRIPT_PYTHON_LAYOUT_H
#define CSAMP_SAMPLER_SCRIPT_PYTHON_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

constexpr unsigned PYTHON_MIN_MINOR_VERSION = 11;
constexpr unsigned PYTHON_MAX_MINOR_VERSION = 15;
/* Every frame member that is read ends within this many bytes. */
constexpr size_t PYTHON_MAX_FRAME_BYTES = 128;
/* Bounds the members of a code object from co_firstlineno to co_linetable. */
constexpr size_t PYTHON_MAX_IDENTITY_BYTES = 128;
constexpr size_t PYTHON_DEBUG_WORD_COUNT = 128;
/* The values of enum _frameowner from this one on mark entry frames. */
constexpr uint8_t PYTHON_FIRST_ENTRY_OWNER = 3;

struct python_layout {
    uint32_t minor_version;
    uint32_t runtime_interpreters;
    uint32_t interpreter_next, interpreter_threads;
    uint32_t thread_next, thread_native_id;
    uint32_t thread_frame; /* of `cframe` up to 3.12, and of `current_frame` from 3.13 */
    uint32_t cframe_frame, cframe_previous; /* up to 3.12 */
    uint32_t frame_previous, frame_code, frame_instruction, frame_owner;
    uint32_t frame_is_entry; /* 3.11 only */
    /* Thread-local bytecode, in free-threaded builds from 3.14; otherwise 0: */
    uint32_t frame_bytecode_index, code_bytecode_copies;
    uint32_t code_first_line, code_file, code_name, code_line_table, code_bytecode;
    uint32_t object_type, type_name;
    uint32_t bytes_size, bytes_data;
    uint32_t string_length, string_state, string_ascii_data, string_compact_data;
    uint32_t string_kind_shift; /* in the state, where `compact` and `ascii` follow `kind` */
};

/* Returns the PY_VERSION_HEX in `debug_words`, the start of _PyRuntime, or 0 if they are not a
 * _Py_DebugOffsets. */
uint32_t python_get_published_version(const uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT]);

/* Fills *layout for CPython 3.`minor_version`. Returns false if that version is unknown, or if it
 * should publish its offsets in `debug_words` and they are invalid. */
[[nodiscard]] bool python_layout_init(struct python_layout *layout, unsigned minor_version,
                                      const uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT]);

#endif
