-- The script of host.c.
local function spin()
  local sum = 0
  for i = 1, jit and 75000000 or 15000000 do
    sum = sum + i % 3
  end
end

local function step_physics()
  call_from_c(function() spin() end)
end

local function mix_audio()
  coroutine.wrap(function() call_from_c(function() spin() end) end)()
end

function run_physics()
  step_physics()
end

function run_audio()
  mix_audio()
end
