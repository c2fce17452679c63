/* Compares csamp's description of LuaJIT with its private headers. */
#include "sampler/script/lua/luajit_layout.h"
#include "sampler/script/lua/names.h"
#include "tests/targets/lua/check.h"

#include <lj_debug.h>
#include <lj_frame.h>
#include <lj_jit.h>

#define CHECK_FIELD(type, field, actual_type, actual_field)                                        \
    CHECK(offsetof(struct type, field) == offsetof(actual_type, actual_field) &&                   \
          sizeof(struct type){}.field == sizeof(actual_type){}.actual_field)
#define CHECK_OPCODE(name) CHECK((int)LUAJIT_##name == BC_##name)

static void check_structures(void)
{
    CHECK_FIELD(luajit_thread, type, lua_State, gct);
    CHECK_FIELD(luajit_thread, global_addr, lua_State, glref);
    CHECK_FIELD(luajit_thread, base_addr, lua_State, base);
    CHECK_FIELD(luajit_thread, stack_end_addr, lua_State, maxstack);
    CHECK_FIELD(luajit_thread, stack_addr, lua_State, stack);
    CHECK_FIELD(luajit_thread, environment_addr, lua_State, env);
    CHECK_FIELD(luajit_thread, c_frame_addr, lua_State, cframe);
    CHECK_FIELD(luajit_function, builtin_id, GCfuncL, ffid);
    CHECK_FIELD(luajit_function, upvalue_count, GCfuncL, nupvalues);
    CHECK_FIELD(luajit_function, environment_addr, GCfuncL, env);
    CHECK_FIELD(luajit_function, bytecode_addr, GCfuncL, pc);
    CHECK_FIELD(luajit_upvalue, value_addr, GCupval, v);
    CHECK_FIELD(luajit_prototype, parameter_count, GCproto, numparams);
    CHECK_FIELD(luajit_prototype, instruction_count, GCproto, sizebc);
    CHECK_FIELD(luajit_prototype, constants_addr, GCproto, k);
    CHECK_FIELD(luajit_prototype, object_constant_count, GCproto, sizekgc);
    CHECK_FIELD(luajit_prototype, total_size, GCproto, sizept);
    CHECK_FIELD(luajit_prototype, chunk_name_addr, GCproto, chunkname);
    CHECK_FIELD(luajit_prototype, first_line, GCproto, firstline);
    CHECK_FIELD(luajit_prototype, line_count, GCproto, numline);
    CHECK_FIELD(luajit_prototype, lines_addr, GCproto, lineinfo);
    CHECK_FIELD(luajit_prototype, upvalue_names_addr, GCproto, uvinfo);
    CHECK_FIELD(luajit_prototype, locals_addr, GCproto, varinfo);
    CHECK_FIELD(luajit_table, metatable_addr, GCtab, metatable);
    CHECK_FIELD(luajit_table, nodes_addr, GCtab, node);
    CHECK_FIELD(luajit_table, hash_mask, GCtab, hmask);
    CHECK_FIELD(luajit_table, metatable_addr, GCudata, metatable);
    CHECK_FIELD(luajit_node, value, Node, val);
    CHECK_FIELD(luajit_node, key, Node, key);
    CHECK_FIELD(luajit_node, next_addr, Node, next);
    CHECK_FIELD(luajit_trace, snapshot_count, GCtrace, nsnap);
    CHECK_FIELD(luajit_trace, ir_addr, GCtrace, ir);
    CHECK_FIELD(luajit_trace, snapshots_addr, GCtrace, snap);
    CHECK_FIELD(luajit_trace, entries_addr, GCtrace, snapmap);
    CHECK_FIELD(luajit_trace, code_size, GCtrace, szmcode);
    CHECK_FIELD(luajit_trace, code_addr, GCtrace, mcode);
    CHECK_FIELD(luajit_snapshot, first_entry, SnapShot, mapofs);
    CHECK_FIELD(luajit_snapshot, code_offset, SnapShot, mcofs);
    CHECK_FIELD(luajit_snapshot, entry_count, SnapShot, nent);
    CHECK(sizeof(struct luajit_function) == offsetof(GCfuncL, uvptr));
    CHECK(sizeof(struct luajit_prototype) == sizeof(GCproto));
    CHECK(sizeof(struct luajit_node) == sizeof(Node));
    CHECK(sizeof(struct luajit_snapshot) == sizeof(SnapShot) && sizeof(IRIns) == 8);
    CHECK(LUA_STRING_HEADER_BYTES == sizeof(GCstr) &&
          LUA_STRING_HASH_OFFSET == offsetof(GCstr, sid));
    CHECK(offsetof(global_State, cur_L) + 8 == offsetof(global_State, jit_base));
    CHECK(offsetof(struct luajit_c_frame, result_count) == CFRAME_OFS_NRES);
    CHECK(offsetof(struct luajit_c_frame, thread_addr) == CFRAME_OFS_L);
    CHECK(offsetof(struct luajit_c_frame, previous_addr) == CFRAME_OFS_PREV);
}

static void check_constants(void)
{
    CHECK(LUAJIT_STRING == ~LJ_TSTR);
    CHECK(LUAJIT_UPVALUE == ~LJ_TUPVAL);
    CHECK(LUAJIT_THREAD == ~LJ_TTHREAD);
    CHECK(LUAJIT_PROTOTYPE == ~LJ_TPROTO);
    CHECK(LUAJIT_FUNCTION == ~LJ_TFUNC);
    CHECK(LUAJIT_TRACE == ~LJ_TTRACE);
    CHECK(LUAJIT_TABLE == ~LJ_TTAB);
    CHECK(LUAJIT_USERDATA == ~LJ_TUDATA);
    CHECK((int)LUAJIT_LINK_LUA == FRAME_LUA);
    CHECK((int)LUAJIT_LINK_C == FRAME_C);
    CHECK((int)LUAJIT_LINK_CONTINUATION == FRAME_CONT);
    CHECK((int)LUAJIT_LINK_VARARG == FRAME_VARG);
    CHECK((int)LUAJIT_LINK_PROTECTED_C == FRAME_CP);
    CHECK((int)LUAJIT_LINK_PCALL == FRAME_PCALL);
    CHECK((int)LUAJIT_LINK_PCALL_IN_HOOK == FRAME_PCALLH);
    CHECK(LUAJIT_CONTINUATION_CALLBACK == LJ_CONT_FFI_CALLBACK);
    CHECK(LUAJIT_C_FRAME_FLAGS == ~CFRAME_RAWMASK && LUAJIT_FIRST_VARIABLE_IR == REF_BIAS);
    CHECK(LUAJIT_INTERNAL_NAME_COUNT == VARNAME__MAX);
    CHECK((UINT64_C(1) << LUAJIT_ADDRESS_BITS) - 1 == LJ_GCVMASK);
}

int main(void)
{
    check_structures();
    check_constants();
    CHECK_OPCODE(ISLT);
    CHECK_OPCODE(ISTC);
    CHECK_OPCODE(ISFC);
    CHECK_OPCODE(MOV);
    CHECK_OPCODE(UNM);
    CHECK_OPCODE(LEN);
    CHECK_OPCODE(ADDVN);
    CHECK_OPCODE(POW);
    CHECK_OPCODE(KSTR);
    CHECK_OPCODE(UGET);
    CHECK_OPCODE(FNEW);
    CHECK_OPCODE(GGET);
    CHECK_OPCODE(GSET);
    CHECK_OPCODE(TGETV);
    CHECK_OPCODE(TGETS);
    CHECK_OPCODE(TGETR);
    CHECK_OPCODE(TSETV);
    CHECK_OPCODE(TSETB);
    CHECK_OPCODE(CALLM);
    CHECK_OPCODE(CALL);
    CHECK_OPCODE(VARG);
    CHECK_OPCODE(ISNEXT);
    CHECK_OPCODE(JMP);
}
