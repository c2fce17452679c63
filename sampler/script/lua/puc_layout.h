/* The structures and the bytecode of each supported version of PUC Lua, on a 64-bit target. A test
 * compares them with Lua's headers. An offset of 0 means that the version lacks the field. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_PUC_LAYOUT_H
#define CSAMP_SAMPLER_SCRIPT_LUA_PUC_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

/* These hold in every version. */
constexpr size_t PUC_OBJECT_TYPE_OFFSET = 8;
constexpr size_t PUC_MAX_STRUCT_BYTES = 128; /* of the part of any struct that is read */
constexpr uint8_t PUC_TYPE_STRING = 4;
constexpr uint8_t PUC_TYPE_FUNCTION = 6;
constexpr uint8_t PUC_TYPE_THREAD = 8;
/* A tag has the type in its low 4 bits, and the variant in the next 2; 0 is a Lua closure. */
constexpr uint8_t PUC_TYPE_MASK = 0x0f;
constexpr uint8_t PUC_VARIANT_MASK = 0x30;

struct puc_value {
    uint64_t object_addr;
    uint8_t tag;
};

struct puc_local {
    uint64_t name_addr;
    uint32_t start_index, end_index; /* the instructions in its scope */
};

/* What an instruction does, as far as names depend on it. */
enum puc_operation : uint8_t {
    PUC_SET_REGISTER, /* any other instruction that sets register A */
    PUC_NO_RESULT,
    PUC_MOVE,
    PUC_LOAD_CONSTANT,
    PUC_GET_UPVALUE,
    PUC_GET_GLOBAL,
    PUC_GET_UPVALUE_FIELD,
    PUC_GET_TABLE,
    PUC_GET_FIELD,
    PUC_GET_METHOD,
    PUC_CLOSURE,
    PUC_JUMP,
    PUC_PREPARE_ITERATOR,
    PUC_BINARY_METAMETHOD,
    PUC_CALL,
};

struct puc_opcode {
    enum puc_operation operation;
    const char *metamethod; /* that the instruction may call */
};

constexpr size_t PUC_OPCODE_COUNT = 128;

struct puc_layout {
    unsigned minor_version;
    unsigned min_release; /* earlier releases have other CallInfo flags */
    struct {
        uint8_t size, global, call_info, saved_pc, base_call_info;
    } state;
    struct {
        uint8_t size, function, previous, saved_pc, status, tail_call_count;
        uint16_t fresh_flag, tail_flag, yieldable_pcall_flag;
    } call_info;
    struct {
        uint8_t is_c, prototype;
    } closure;
    struct {
        uint8_t type, size, parameter_count, first_line, last_line, source;
        uint8_t code, code_count, constants, constant_count, locals, local_count;
        uint8_t upvalues, upvalue_count, upvalue_size;
        uint8_t lines, line_count, absolute_lines, absolute_line_count;
    } prototype;
    const struct puc_opcode *opcodes; /* PUC_OPCODE_COUNT of them */
};

/* Returns the layout of Lua 5.`minor_version`, or nullptr. */
const struct puc_layout *puc_find_layout(unsigned minor_version);

struct puc_instruction {
    struct puc_opcode opcode;
    unsigned a, b, c, bx;
    bool is_c_constant; /* C is the index of a constant, not of a register */
    int jump_offset;
};

struct puc_instruction puc_decode_instruction(const struct puc_layout *layout, uint32_t word);

#endif
