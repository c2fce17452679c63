-- Calls functions in each way that gives them a name, or none. The comment on the first line of a
-- function has its expected name, with "?" for its file and line.
local function spin()
  local deadline = os.clock() + 0.005
  repeat
    for _ = 1, 20000 do end
  until os.clock() > deadline
end

function global_function() spin() end -- expect global_function
local function local_function() spin() end -- expect local_function
local function upvalue_function() spin() end -- expect upvalue_function
local function protected_function() spin() end -- expect protected_function
engine = {audio = {}}
function engine.audio.mix() spin() end -- expect engine.audio.mix

local Enemy = {}
Enemy.__index = Enemy
function Enemy:think() spin() end -- expect think
function Enemy.__add() spin() end -- expect __add
local enemy = setmetatable({}, Enemy)
local lazy = setmetatable({}, {__index = function() spin() end}) -- expect __index

local function tail_called() spin() end -- expect ?
local function forward() return tail_called() end
local function tail_called_by_method() spin() end -- expect ?
function Enemy:forward() return tail_called_by_method() end

local function apply(callback) callback() end
local handlers = {function() spin() end} -- expect ?
local first_choice = function() spin() end -- expect ?
local keys = {["private key"] = function() spin() end} -- expect ?

function takes_closure() spin() end -- expect takes_closure
local function pass_closure()
  takes_closure(function() return enemy end)
end

local function call_upvalue() upvalue_function() end

-- The calls take turns, so that an interval without samples hides none of them.
for _ = 1, 8 do
  global_function()
  local_function()
  call_upvalue()
  pcall(protected_function)
  engine.audio.mix()
  enemy:think()
  local _ = enemy + 1, lazy.missing
  forward()
  enemy:forward()
  apply(function() spin() end) -- expect ?
  for _, handler in ipairs(handlers) do handler() end;
  (first_choice or local_function)()
  keys["private key"]()
  pass_closure();
  (loadstring or load)("local spin = ... spin() -- private source")(spin)
end
