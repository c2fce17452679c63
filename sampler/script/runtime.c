#include "sampler/script/runtime.h"

#include "sampler/script/lua/runtimes.h"
#include "sampler/script/python/python.h"

static const struct script_runtime *const runtimes[] = {
    &python_runtime,
    &puc_lua_runtime,
    &luajit_runtime,
};

struct interpreter *interpreter_detect(const struct elf_file *elf, const char *path)
{
    struct interpreter *interpreter = nullptr;
    for (size_t i = 0; !interpreter && i < COUNT_OF(runtimes); i++)
        interpreter = runtimes[i]->detect(elf, path);
    return interpreter;
}
