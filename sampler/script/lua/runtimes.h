/* The script runtimes for Lua. "PUC" names the reference implementation, from PUC-Rio. */
#ifndef CSAMP_SAMPLER_SCRIPT_LUA_RUNTIMES_H
#define CSAMP_SAMPLER_SCRIPT_LUA_RUNTIMES_H

#include "sampler/script/runtime.h"

extern const struct script_runtime puc_lua_runtime, luajit_runtime;

#endif
