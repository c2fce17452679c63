-- Loads and frees two chunks in turn, so that they reuse each other's addresses.
local load_text = loadstring or load
local source = "for _ = 1, 30000 do end"

local function run_first() load_text(source, "@one.lua")() end
local function run_second() load_text(source, "@two.lua")() end

while os.clock() < 0.3 do
  run_first()
  collectgarbage()
  run_second()
  collectgarbage()
end
