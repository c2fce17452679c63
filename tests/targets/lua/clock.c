/* A Lua module with a monotonic clock, for gaps.lua. */
#include <lua.h>
#include <time.h>

int get_clock_us(lua_State *state);

int get_clock_us(lua_State *state)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    lua_pushnumber(state, (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3);
    return 1;
}
