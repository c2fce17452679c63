/* Prints each offset of csamp's layout that differs from the headers of the CPython that it is
 * built with. Standard input holds the start of that interpreter's _PyRuntime. */
#if __has_include(<Python.h>)
#define Py_BUILD_CORE
#include <Python.h>

#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "sampler/script/python/layout.h"

static struct python_layout layout;

static void check_value(const char *name, size_t actual, size_t expected)
{
    if (actual != expected)
        printf("%s is %zu, expected %zu\n", name, actual, expected);
}

#define CHECK_VALUE(name, expected) check_value(#name, layout.name, expected)
#define CHECK_OFFSET(name, type, member) CHECK_VALUE(name, offsetof(type, member))

static void check_frame_layout(void)
{
    CHECK_OFFSET(frame_previous, _PyInterpreterFrame, previous);
    CHECK_OFFSET(frame_owner, _PyInterpreterFrame, owner);
#if PY_MINOR_VERSION == 11
    CHECK_OFFSET(frame_is_entry, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION <= 13
    check_value("first entry owner", PYTHON_FIRST_ENTRY_OWNER, FRAME_OWNED_BY_CSTACK);
#else
    check_value("first entry owner", PYTHON_FIRST_ENTRY_OWNER, FRAME_OWNED_BY_INTERPRETER);
#endif
#if PY_MINOR_VERSION <= 12
    CHECK_OFFSET(thread_frame, PyThreadState, cframe);
    CHECK_OFFSET(cframe_frame, _PyCFrame, current_frame);
    CHECK_OFFSET(cframe_previous, _PyCFrame, previous);
    CHECK_OFFSET(frame_code, _PyInterpreterFrame, f_code);
    CHECK_OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    CHECK_OFFSET(thread_frame, PyThreadState, current_frame);
    CHECK_OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    CHECK_OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    CHECK_OFFSET(frame_bytecode_index, _PyInterpreterFrame, tlbc_index);
    CHECK_OFFSET(code_bytecode_copies, PyCodeObject, co_tlbc);
#else
    CHECK_VALUE(frame_bytecode_index, 0);
#endif
}

static void check_string_layout(void)
{
    CHECK_OFFSET(string_length, PyASCIIObject, length);
    CHECK_OFFSET(string_state, PyASCIIObject, state);
    CHECK_VALUE(string_ascii_data, sizeof(PyASCIIObject));
    CHECK_VALUE(string_compact_data, sizeof(PyCompactUnicodeObject));
    PyASCIIObject string = {.state = {.kind = 1, .compact = 1}};
    uint32_t state;
    memcpy(&state, &string.state, sizeof state);
    check_value("string state", 9U << layout.string_kind_shift, state);
}

int main(void)
{
    uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT];
    if (fread(debug_words, sizeof debug_words, 1, stdin) != 1 ||
        !python_layout_init(&layout, PY_MINOR_VERSION, debug_words))
        return 1;
    CHECK_OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head);
    CHECK_OFFSET(interpreter_next, PyInterpreterState, next);
    CHECK_OFFSET(interpreter_threads, PyInterpreterState, threads.head);
    CHECK_OFFSET(thread_next, PyThreadState, next);
    CHECK_OFFSET(thread_native_id, PyThreadState, native_thread_id);
    CHECK_OFFSET(code_first_line, PyCodeObject, co_firstlineno);
    CHECK_OFFSET(code_file, PyCodeObject, co_filename);
    CHECK_OFFSET(code_name, PyCodeObject, co_qualname);
    CHECK_OFFSET(code_line_table, PyCodeObject, co_linetable);
    CHECK_OFFSET(code_bytecode, PyCodeObject, co_code_adaptive);
    CHECK_OFFSET(object_type, PyObject, ob_type);
    CHECK_OFFSET(type_name, PyTypeObject, tp_name);
    CHECK_OFFSET(bytes_size, PyVarObject, ob_size);
    CHECK_OFFSET(bytes_data, PyBytesObject, ob_sval);
    check_frame_layout();
    check_string_layout();
}
#endif
