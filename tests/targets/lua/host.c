/* Embeds Lua. Two threads, each with its own state, run the script argv[1], and call its function
 * named after the thread. The script calls back into Lua through call_from_c. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>

static const char *script_path;

int call_from_c(lua_State *state);
void *run_script(void *function_name);

int call_from_c(lua_State *state)
{
    lua_call(state, 0, 0);
    return 0;
}

void *run_script(void *function_name)
{
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    lua_register(state, "call_from_c", call_from_c);
    if (luaL_dofile(state, script_path)) {
        fprintf(stderr, "%s\n", lua_tostring(state, -1));
        exit(1);
    }
    lua_getglobal(state, function_name);
    lua_call(state, 0, 0);
    lua_close(state);
    return nullptr;
}

int main(int argc, char **argv)
{
    script_path = argv[argc - 1];
    pthread_t threads[2];
    if (pthread_create(&threads[0], nullptr, run_script, "run_physics") != 0 ||
        pthread_create(&threads[1], nullptr, run_script, "run_audio") != 0)
        return 1;
    return pthread_join(threads[0], nullptr) || pthread_join(threads[1], nullptr);
}
