-- gaps.lua CLOCK_LIBRARY DEPTH SECONDS: spins under DEPTH Lua frames, each of its own function, and
-- prints the gaps in its clock.
local get_clock_us = assert(package.loadlib(arg[1], "get_clock_us"))
if jit then -- a trace can call through the FFI, but not through the C API
  local ffi = require "ffi"
  ffi.cdef "int clock_gettime(int, long *);"
  local now = ffi.new "long[2]"
  function get_clock_us()
    ffi.C.clock_gettime(1, now)
    return tonumber(now[0]) * 1e6 + tonumber(now[1]) / 1e3
  end
end

local gaps = {}

local function spin()
  local previous = get_clock_us()
  local deadline = previous + arg[3] * 1e6
  while previous < deadline do
    local now = get_clock_us()
    if now - previous > 2 then
      gaps[#gaps + 1] = now - previous
    end
    previous = now
  end
end

local source = {"local step_0 = ..."}
for depth = 1, arg[2] - 3 do
  source[depth + 1] = ("local function step_%d() step_%d() end"):format(depth, depth - 1)
end
source[#source + 1] = ("step_%d()"):format(#source - 1)
assert((loadstring or load)(table.concat(source, "\n"), "@steps.lua"))(spin)
for _, gap in ipairs(gaps) do
  print("gap_us " .. gap)
end
