/* What the detection of PUC Lua and of LuaJIT have in common. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_IDENTITY_H
#define CSAMP_SAMPLER_SCRIPT_LUA_IDENTITY_H

#include "sampler/script/runtime.h"

/* An error message of the evaluation loop in LuaJIT and in Lua up to 5.3. Unlike a version string,
 * it is not in programs that only link to the interpreter. */
#define FOR_VALUE_MESSAGE "'for' initial value must be a number"

/* Sets is_embedded from `path`, and unsupported_reason if `elf` is for another CPU. */
void lua_classify_binary(struct interpreter *interpreter, const struct elf_file *elf,
                         const char *path);

void lua_destroy_interpreter(struct interpreter *interpreter);

#endif
