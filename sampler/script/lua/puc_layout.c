#include "sampler/script/lua/puc_layout.h"

/* __concat is left out: that instruction also runs the collector, and so finalizers. */
static const struct puc_opcode opcodes_5_1[PUC_OPCODE_COUNT] = {
    [0] = {PUC_MOVE, nullptr},
    [1] = {PUC_LOAD_CONSTANT, nullptr},
    [4] = {PUC_GET_UPVALUE, nullptr},
    [5] = {PUC_GET_GLOBAL, "__index"},
    [6] = {PUC_GET_TABLE, "__index"},
    [7] = {PUC_NO_RESULT, "__newindex"},
    [8] = {PUC_NO_RESULT, nullptr},
    [9] = {PUC_NO_RESULT, "__newindex"},
    [11] = {PUC_GET_METHOD, "__index"},
    [12] = {PUC_SET_REGISTER, "__add"},
    [13] = {PUC_SET_REGISTER, "__sub"},
    [14] = {PUC_SET_REGISTER, "__mul"},
    [15] = {PUC_SET_REGISTER, "__div"},
    [16] = {PUC_SET_REGISTER, "__mod"},
    [17] = {PUC_SET_REGISTER, "__pow"},
    [18] = {PUC_SET_REGISTER, "__unm"},
    [20] = {PUC_SET_REGISTER, "__len"},
    [22] = {PUC_JUMP, nullptr},
    [23] = {PUC_NO_RESULT, "__eq"},
    [24] = {PUC_NO_RESULT, "__lt"},
    [25] = {PUC_NO_RESULT, "__le"},
    [26] = {PUC_NO_RESULT, nullptr},
    [28 ... 29] = {PUC_CALL, nullptr},
    [30] = {PUC_NO_RESULT, nullptr},
    [33 ... 35] = {PUC_NO_RESULT, nullptr},
    [36] = {PUC_CLOSURE, nullptr},
};

static const struct puc_opcode opcodes_5_3[PUC_OPCODE_COUNT] = {
    [0] = {PUC_MOVE, nullptr},           [1] = {PUC_LOAD_CONSTANT, nullptr},
    [5] = {PUC_GET_UPVALUE, nullptr},    [6] = {PUC_GET_UPVALUE_FIELD, "__index"},
    [7] = {PUC_GET_TABLE, "__index"},    [8] = {PUC_NO_RESULT, "__newindex"},
    [9] = {PUC_NO_RESULT, nullptr},      [10] = {PUC_NO_RESULT, "__newindex"},
    [12] = {PUC_GET_METHOD, "__index"},  [13] = {PUC_SET_REGISTER, "__add"},
    [14] = {PUC_SET_REGISTER, "__sub"},  [15] = {PUC_SET_REGISTER, "__mul"},
    [16] = {PUC_SET_REGISTER, "__mod"},  [17] = {PUC_SET_REGISTER, "__pow"},
    [18] = {PUC_SET_REGISTER, "__div"},  [19] = {PUC_SET_REGISTER, "__idiv"},
    [20] = {PUC_SET_REGISTER, "__band"}, [21] = {PUC_SET_REGISTER, "__bor"},
    [22] = {PUC_SET_REGISTER, "__bxor"}, [23] = {PUC_SET_REGISTER, "__shl"},
    [24] = {PUC_SET_REGISTER, "__shr"},  [25] = {PUC_SET_REGISTER, "__unm"},
    [26] = {PUC_SET_REGISTER, "__bnot"}, [28] = {PUC_SET_REGISTER, "__len"},
    [30] = {PUC_JUMP, nullptr},          [31] = {PUC_NO_RESULT, "__eq"},
    [32] = {PUC_NO_RESULT, "__lt"},      [33] = {PUC_NO_RESULT, "__le"},
    [34] = {PUC_NO_RESULT, nullptr},     [36 ... 37] = {PUC_CALL, nullptr},
    [38] = {PUC_NO_RESULT, nullptr},     [41] = {PUC_NO_RESULT, nullptr},
    [43] = {PUC_NO_RESULT, nullptr},     [46] = {PUC_NO_RESULT, nullptr},
};

static const struct puc_opcode opcodes_5_4[PUC_OPCODE_COUNT] = {
    [0] = {PUC_MOVE, nullptr},
    [3] = {PUC_LOAD_CONSTANT, nullptr},
    [9] = {PUC_GET_UPVALUE, nullptr},
    [10] = {PUC_NO_RESULT, nullptr},
    [11] = {PUC_GET_UPVALUE_FIELD, "__index"},
    [12] = {PUC_GET_TABLE, "__index"},
    [13] = {PUC_SET_REGISTER, "__index"},
    [14] = {PUC_GET_FIELD, "__index"},
    [15 ... 18] = {PUC_NO_RESULT, "__newindex"},
    [20] = {PUC_GET_METHOD, "__index"},
    [46 ... 48] = {PUC_BINARY_METAMETHOD, nullptr},
    [49] = {PUC_SET_REGISTER, "__unm"},
    [50] = {PUC_SET_REGISTER, "__bnot"},
    [52] = {PUC_SET_REGISTER, "__len"},
    [54 ... 55] = {PUC_NO_RESULT, nullptr},
    [56] = {PUC_JUMP, nullptr},
    [57] = {PUC_NO_RESULT, "__eq"},
    [58] = {PUC_NO_RESULT, "__lt"},
    [59] = {PUC_NO_RESULT, "__le"},
    [60 ... 66] = {PUC_NO_RESULT, nullptr},
    [68 ... 69] = {PUC_CALL, nullptr},
    [70 ... 72] = {PUC_NO_RESULT, nullptr},
    [75] = {PUC_PREPARE_ITERATOR, nullptr},
    [76] = {PUC_NO_RESULT, nullptr},
    [78] = {PUC_NO_RESULT, nullptr},
    [82] = {PUC_NO_RESULT, nullptr},
};

/* clang-format off */
static const struct puc_layout layouts[] = {
    {
        .minor_version = 1,
        .state = {.size = 184, .global = 32, .call_info = 40, .saved_pc = 48, .base_call_info = 80},
        .call_info = {.size = 40, .function = 8, .saved_pc = 24, .tail_call_count = 36},
        .closure = {.is_c = 10, .prototype = 32},
        .prototype = {.type = 9, .size = 120, .parameter_count = 113, .first_line = 96,
                      .last_line = 100, .source = 64, .code = 24, .code_count = 80, .constants = 16,
                      .constant_count = 76, .locals = 48, .local_count = 92, .upvalues = 56,
                      .upvalue_count = 72, .upvalue_size = 8, .lines = 40, .line_count = 84},
        .opcodes = opcodes_5_1,
    },
    {
        .minor_version = 3,
        .min_release = 3,
        .state = {.size = 208, .global = 24, .call_info = 32},
        .call_info = {.size = 72, .function = 0, .previous = 16, .saved_pc = 40, .status = 66,
                      .fresh_flag = 1 << 3, .tail_flag = 1 << 5, .yieldable_pcall_flag = 1 << 4},
        .closure = {.prototype = 24},
        .prototype = {.type = 9, .size = 120, .parameter_count = 10, .first_line = 40,
                      .last_line = 44, .source = 104, .code = 56, .code_count = 24, .constants = 48,
                      .constant_count = 20, .locals = 80, .local_count = 36, .upvalues = 88,
                      .upvalue_count = 16, .upvalue_size = 16, .lines = 72, .line_count = 28},
        .opcodes = opcodes_5_3,
    },
    {
        .minor_version = 4,
        .min_release = 3,
        .state = {.size = 200, .global = 24, .call_info = 32},
        .call_info = {.size = 64, .function = 0, .previous = 16, .saved_pc = 32, .status = 62,
                      .fresh_flag = 1 << 2, .tail_flag = 1 << 5, .yieldable_pcall_flag = 1 << 4},
        .closure = {.prototype = 24},
        .prototype = {.type = 10, .size = 128, .parameter_count = 10, .first_line = 44,
                      .last_line = 48, .source = 112, .code = 64, .code_count = 24, .constants = 56,
                      .constant_count = 20, .locals = 104, .local_count = 36, .upvalues = 80,
                      .upvalue_count = 16, .upvalue_size = 16, .lines = 88, .line_count = 28,
                      .absolute_lines = 96, .absolute_line_count = 40},
        .opcodes = opcodes_5_4,
    },
};
/* clang-format on */

const struct puc_layout *puc_find_layout(unsigned minor_version)
{
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor_version == minor_version)
            return &layouts[i];
    return nullptr;
}

static struct puc_instruction decode_5_4(const struct puc_layout *layout, uint32_t word)
{
    /* Operand C of a binary metamethod is its event. From TM_ADD, events have the order of the
     * opcodes of Lua 5.3 from OP_ADD. */
    constexpr unsigned FIRST_EVENT = 6;
    constexpr unsigned FIRST_OPCODE = 13;
    constexpr unsigned EVENT_COUNT = 12;
    struct puc_instruction decoded = {.opcode = layout->opcodes[word & 0x7f],
                                      .a = word >> 7 & 0xff,
                                      .b = word >> 16 & 0xff,
                                      .c = word >> 24,
                                      .bx = word >> 15,
                                      .jump_offset = (int)(word >> 7) - 0xffffff};
    enum puc_operation operation = decoded.opcode.operation;
    decoded.is_c_constant =
        operation == PUC_GET_METHOD ? word >> 15 & 1 : operation != PUC_GET_TABLE;
    if (operation == PUC_BINARY_METAMETHOD && decoded.c - FIRST_EVENT < EVENT_COUNT)
        decoded.opcode.metamethod = opcodes_5_3[decoded.c - FIRST_EVENT + FIRST_OPCODE].metamethod;
    return decoded;
}

struct puc_instruction puc_decode_instruction(const struct puc_layout *layout, uint32_t word)
{
    if (layout->minor_version >= 4)
        return decode_5_4(layout, word);
    return (struct puc_instruction){.opcode = layout->opcodes[word & 0x3f],
                                    .a = word >> 6 & 0xff,
                                    .b = word >> 23,
                                    .c = word >> 14 & 0xff,
                                    .bx = word >> 14,
                                    .is_c_constant = word >> 22 & 1,
                                    .jump_offset = (int)(word >> 14) - 0x1ffff};
}
