/* Compares csamp's description of PUC Lua with the private headers of one version. */
#include "sampler/script/lua/names.h"
#include "sampler/script/lua/puc_layout.h"
#include "tests/targets/lua/check.h"

#define LUA_CORE
#include <lua.h>

#include <lopcodes.h>
#include <lstate.h>

static const struct puc_layout *layout;

static void check_opcode(OpCode opcode, enum puc_operation operation, const char *metamethod)
{
    const struct puc_opcode *actual = &layout->opcodes[opcode];
    CHECK(actual->operation == operation);
    CHECK(metamethod ? actual->metamethod && !strcmp(actual->metamethod, metamethod)
                     : !actual->metamethod);
}

static void check_common_structures(void)
{
    CHECK(PUC_OBJECT_TYPE_OFFSET == offsetof(lua_State, tt));
    CHECK(PUC_TYPE_STRING == LUA_TSTRING && PUC_TYPE_FUNCTION == LUA_TFUNCTION);
    CHECK(PUC_TYPE_THREAD == LUA_TTHREAD && layout->prototype.type == LUA_TPROTO);
    CHECK(sizeof(struct puc_value) == sizeof(TValue) && sizeof(struct puc_local) == sizeof(LocVar));
    CHECK(offsetof(struct puc_local, start_index) == offsetof(LocVar, startpc));
    CHECK(offsetof(struct puc_local, end_index) == offsetof(LocVar, endpc));
    CHECK(layout->state.size == sizeof(lua_State));
    CHECK(layout->state.global == offsetof(lua_State, l_G));
    CHECK(layout->state.call_info == offsetof(lua_State, ci));
    CHECK(layout->call_info.size == sizeof(CallInfo));
    CHECK(layout->call_info.function == offsetof(CallInfo, func));
    CHECK(layout->closure.prototype == offsetof(LClosure, p));
    CHECK(layout->prototype.size == sizeof(Proto));
    CHECK(layout->prototype.parameter_count == offsetof(Proto, numparams));
    CHECK(layout->prototype.first_line == offsetof(Proto, linedefined));
    CHECK(layout->prototype.last_line == offsetof(Proto, lastlinedefined));
    CHECK(layout->prototype.source == offsetof(Proto, source));
    CHECK(layout->prototype.code == offsetof(Proto, code));
    CHECK(layout->prototype.code_count == offsetof(Proto, sizecode));
    CHECK(layout->prototype.constants == offsetof(Proto, k));
    CHECK(layout->prototype.constant_count == offsetof(Proto, sizek));
    CHECK(layout->prototype.locals == offsetof(Proto, locvars));
    CHECK(layout->prototype.local_count == offsetof(Proto, sizelocvars));
    CHECK(layout->prototype.upvalues == offsetof(Proto, upvalues));
    CHECK(layout->prototype.upvalue_count == offsetof(Proto, sizeupvalues));
    CHECK(layout->prototype.upvalue_size == sizeof *(Proto){}.upvalues);
    CHECK(layout->prototype.lines == offsetof(Proto, lineinfo));
    CHECK(layout->prototype.line_count == offsetof(Proto, sizelineinfo));
}

static void check_common_bytecode(void)
{
    check_opcode(OP_MOVE, PUC_MOVE, nullptr);
    check_opcode(OP_LOADK, PUC_LOAD_CONSTANT, nullptr);
    check_opcode(OP_GETUPVAL, PUC_GET_UPVALUE, nullptr);
    check_opcode(OP_GETTABLE, PUC_GET_TABLE, "__index");
    check_opcode(OP_SETTABLE, PUC_NO_RESULT, "__newindex");
    check_opcode(OP_SELF, PUC_GET_METHOD, "__index");
    check_opcode(OP_UNM, PUC_SET_REGISTER, "__unm");
    check_opcode(OP_LEN, PUC_SET_REGISTER, "__len");
    check_opcode(OP_EQ, PUC_NO_RESULT, "__eq");
    check_opcode(OP_LE, PUC_NO_RESULT, "__le");
    check_opcode(OP_JMP, PUC_JUMP, nullptr);
    check_opcode(OP_CALL, PUC_CALL, nullptr);
    check_opcode(OP_TAILCALL, PUC_CALL, nullptr);
    for (OpCode opcode = 0; opcode < NUM_OPCODES; opcode++) {
        enum puc_operation operation = layout->opcodes[opcode].operation;
        bool has_result = operation != PUC_NO_RESULT && operation != PUC_JUMP &&
                          operation != PUC_PREPARE_ITERATOR && operation != PUC_BINARY_METAMETHOD;
        /* Lua 5.1 marks OP_TEST as setting its register. */
        CHECK(opcode == OP_TEST || has_result == !!testAMode(opcode));
    }
    Instruction word = 0x5a3c96c0 | OP_MOVE;
    struct puc_instruction decoded = puc_decode_instruction(layout, word);
    CHECK(decoded.a == (unsigned)GETARG_A(word) && decoded.b == (unsigned)GETARG_B(word));
    CHECK(decoded.c == (GETARG_C(word) & 0xffU) && decoded.bx == (unsigned)GETARG_Bx(word));
#if LUA_VERSION_NUM == 504
    CHECK(decoded.jump_offset == GETARG_sJ(word));
#else
    CHECK(decoded.jump_offset == GETARG_sBx(word));
#endif
}

int main(void)
{
    layout = puc_find_layout(LUA_VERSION_NUM % 100);
    check_common_structures();
    check_common_bytecode();
#if LUA_VERSION_NUM == 501
    CHECK(offsetof(struct puc_value, tag) == offsetof(TValue, tt));
    CHECK(LUA_STRING_HEADER_BYTES == sizeof(TString));
    CHECK(LUA_STRING_HASH_OFFSET == offsetof(TString, tsv.hash));
    CHECK(layout->state.saved_pc == offsetof(lua_State, savedpc));
    CHECK(layout->state.base_call_info == offsetof(lua_State, base_ci));
    CHECK(layout->call_info.saved_pc == offsetof(CallInfo, savedpc));
    CHECK(layout->call_info.tail_call_count == offsetof(CallInfo, tailcalls));
    CHECK(layout->closure.is_c == offsetof(LClosure, isC));
    check_opcode(OP_GETGLOBAL, PUC_GET_GLOBAL, "__index");
    check_opcode(OP_CLOSURE, PUC_CLOSURE, nullptr);
    check_opcode(OP_POW, PUC_SET_REGISTER, "__pow");
#else
    CHECK(offsetof(struct puc_value, tag) == offsetof(TValue, tt_));
    CHECK(LUA_STRING_HASH_OFFSET == offsetof(TString, hash));
    CHECK(layout->call_info.previous == offsetof(CallInfo, previous));
    CHECK(layout->call_info.saved_pc == offsetof(CallInfo, u.l.savedpc));
    CHECK(layout->call_info.status == offsetof(CallInfo, callstatus));
    CHECK(layout->call_info.fresh_flag == CIST_FRESH && layout->call_info.tail_flag == CIST_TAIL);
    CHECK(layout->call_info.yieldable_pcall_flag == CIST_YPCALL);
    check_opcode(OP_GETTABUP, PUC_GET_UPVALUE_FIELD, "__index");
#endif
#if LUA_VERSION_NUM == 503
    CHECK(LUA_STRING_HEADER_BYTES == sizeof(UTString));
    check_opcode(OP_SHR, PUC_SET_REGISTER, "__shr");
#elif LUA_VERSION_NUM == 504
    CHECK(LUA_STRING_HEADER_BYTES == offsetof(TString, contents));
    CHECK(layout->prototype.absolute_lines == offsetof(Proto, abslineinfo));
    CHECK(layout->prototype.absolute_line_count == offsetof(Proto, sizeabslineinfo));
    check_opcode(OP_GETFIELD, PUC_GET_FIELD, "__index");
    check_opcode(OP_TFORPREP, PUC_PREPARE_ITERATOR, nullptr);
    Instruction shift = CREATE_ABCk(OP_MMBIN, 0, 0, TM_SHR, 0);
    CHECK(!strcmp(puc_decode_instruction(layout, shift).opcode.metamethod, "__shr"));
#endif
}
