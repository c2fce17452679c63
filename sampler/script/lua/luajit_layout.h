/* The structures of LuaJIT 2.1 on x86-64 with 64-bit references (GC64, the default). A test
 * compares them with LuaJIT's headers. Offsets in the global state differ between snapshots and
 * forks, so they are read from the interpreter's instructions instead. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_LAYOUT_H
#define CSAMP_SAMPLER_SCRIPT_LUA_LUAJIT_LAYOUT_H

#include <stdint.h>

enum luajit_type : uint8_t {
    LUAJIT_STRING = 4,
    LUAJIT_UPVALUE = 5,
    LUAJIT_THREAD = 6,
    LUAJIT_PROTOTYPE = 7,
    LUAJIT_FUNCTION = 8,
    LUAJIT_TRACE = 9,
    LUAJIT_TABLE = 11,
    LUAJIT_USERDATA = 12,
};

/* A value has the complement of its type above this many bits of address. */
constexpr unsigned LUAJIT_ADDRESS_BITS = 47;

/* Every object starts with these members. */
#define LUAJIT_OBJECT_HEADER                                                                       \
    uint64_t next_addr;                                                                            \
    uint8_t marked;                                                                                \
    enum luajit_type type

struct luajit_thread {
    LUAJIT_OBJECT_HEADER;
    uint64_t global_addr, gc_list, base_addr, top_addr, stack_end_addr, stack_addr;
    uint64_t open_upvalues, environment_addr, c_frame_addr;
};

/* The native frame of the interpreter. */
struct luajit_c_frame {
    uint64_t scratch;
    int32_t result_count; /* negative if the frame runs only C code */
    int32_t error_handler;
    uint64_t thread_addr, saved_pc, previous_addr;
};

/* The flags in the low bits of a pointer to a C frame. */
constexpr uint64_t LUAJIT_C_FRAME_FLAGS = 3;

/* A Lua closure is followed by the addresses of its upvalues. */
struct luajit_function {
    LUAJIT_OBJECT_HEADER;
    uint8_t builtin_id; /* 0 for a Lua function */
    uint8_t upvalue_count;
    uint64_t environment_addr, gc_list, bytecode_addr;
};

struct luajit_upvalue {
    LUAJIT_OBJECT_HEADER;
    uint64_t links[2], value_addr;
};

/* The bytecode follows. */
struct luajit_prototype {
    LUAJIT_OBJECT_HEADER;
    uint8_t parameter_count, frame_size;
    uint32_t instruction_count, unused;
    uint64_t gc_list;
    uint64_t constants_addr; /* object constants precede this address */
    uint64_t upvalues_addr;
    uint32_t object_constant_count, number_constant_count, total_size;
    uint8_t upvalue_count, flags;
    uint64_t chunk_name_addr;
    uint32_t first_line, line_count;
    uint64_t lines_addr, upvalue_names_addr, locals_addr;
};

/* Userdata has its metatable at the same offset. */
struct luajit_table {
    LUAJIT_OBJECT_HEADER;
    uint64_t array_addr, gc_list, metatable_addr, nodes_addr;
    uint32_t array_size, hash_mask;
};

struct luajit_node {
    uint64_t value, key, next_addr;
};

struct luajit_trace {
    LUAJIT_OBJECT_HEADER;
    uint16_t snapshot_count;
    uint32_t ir_count, unused;
    uint64_t gc_list, ir_addr;
    uint32_t first_constant, entry_count;
    uint64_t snapshots_addr, entries_addr, start_prototype_addr, start_pc;
    uint32_t start_instruction, code_size;
    uint64_t code_addr;
};

/* The state to resume in if a guard fails. Its entries are followed by the PC and the base. */
struct luajit_snapshot {
    uint32_t first_entry;
    uint16_t first_ir, code_offset;
    uint8_t slot_count, top_slot, entry_count, exit_count;
};

/* IR references below this are constants. */
constexpr uint32_t LUAJIT_FIRST_VARIABLE_IR = 0x8000;

/* The two slots below the base of a frame hold its function and its link: the PC of a Lua caller,
 * or a type and the distance to the previous base. */
enum luajit_link {
    LUAJIT_LINK_LUA,
    LUAJIT_LINK_C,
    LUAJIT_LINK_CONTINUATION,
    LUAJIT_LINK_VARARG,
    LUAJIT_LINK_PROTECTED_C = 5,
    LUAJIT_LINK_PCALL,
    LUAJIT_LINK_PCALL_IN_HOOK,
};

constexpr uint64_t LUAJIT_CONTINUATION_CALLBACK = 1;
/* In the list of local variables, a first byte below this stands for an internal name. */
constexpr uint8_t LUAJIT_INTERNAL_NAME_COUNT = 7;

enum luajit_opcode : uint8_t {
    LUAJIT_ISLT = 0,
    LUAJIT_ISTC = 12,
    LUAJIT_ISFC = 13,
    LUAJIT_MOV = 18,
    LUAJIT_UNM = 20,
    LUAJIT_LEN = 21,
    LUAJIT_ADDVN = 22,
    LUAJIT_POW = 37,
    LUAJIT_KSTR = 39,
    LUAJIT_UGET = 45,
    LUAJIT_FNEW = 51,
    LUAJIT_GGET = 54,
    LUAJIT_GSET = 55,
    LUAJIT_TGETV = 56,
    LUAJIT_TGETS = 57,
    LUAJIT_TGETR = 59,
    LUAJIT_TSETV = 60,
    LUAJIT_TSETB = 62,
    LUAJIT_CALLM = 65,
    LUAJIT_CALL = 66,
    LUAJIT_VARG = 71,
    LUAJIT_ISNEXT = 72,
    LUAJIT_JMP = 88,
};

struct luajit_instruction {
    enum luajit_opcode opcode;
    uint8_t a;
    union {
        struct {
            uint8_t c, b;
        };
        uint16_t d;
    };
};

#endif
