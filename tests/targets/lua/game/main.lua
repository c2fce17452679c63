-- A LÖVE game. Frames 10 and 30 are slow in plan_route, and frame 20 in free_memory.
local frame_number, garbage = 0, {}

local function plan_route()
  local length, deadline = 0, os.clock() + 0.3
  while os.clock() < deadline do
    for i = 1, 20000 do length = length + math.sin(i) end
  end
  return length
end

local function free_memory()
  local deadline = os.clock() + 0.3
  while os.clock() < deadline do collectgarbage() end
end

function love.load()
  for i = 1, 50000 do garbage[i] = {i} end
end

function love.update()
  frame_number = frame_number + 1
  if frame_number == 10 or frame_number == 30 then plan_route() end
  if frame_number == 20 then free_memory() end
  if frame_number == 40 then love.event.quit() end
end
