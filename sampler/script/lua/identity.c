#include "sampler/script/lua/identity.h"

static const char *skip_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

/* Accepts lua, lua5.4, luajit-2.1, liblua5.1.so.0 and the like. */
static bool is_interpreter_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = skip_prefix(slash ? slash + 1 : path, "lib");
    const char *suffix = skip_prefix(name, "lua");
    if (suffix == name)
        return false;
    suffix = skip_prefix(skip_prefix(suffix, "jit"), "-");
    return !*suffix || *suffix == '.' || (*suffix >= '0' && *suffix <= '9');
}

void lua_classify_binary(struct interpreter *interpreter, const struct elf_file *elf,
                         const char *path)
{
    interpreter->is_embedded = !is_interpreter_name(path);
    if (elf->header.e_machine != EM_X86_64 || elf->header.e_ident[EI_CLASS] != ELFCLASS64)
        interpreter->unsupported_reason = "Lua frames are read only on x86-64";
}

void lua_destroy_interpreter(struct interpreter *interpreter)
{
    free(interpreter);
}
