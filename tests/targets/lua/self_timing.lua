-- Runs each workload for a multiple of arg[1] seconds of CPU time, and prints what it measured.
-- The workloads cover the ways in which a Lua stack can differ from the native one.
-- They take turns, so that an interval without samples affects all of them alike.
local round_count = 40
local unit_seconds = arg[1] / round_count
local measured = {}

local function compute_sum()
  local sum = 0
  for i = 1, 200000 do
    sum = sum + i % 7 * 0.5 -- hot line of compute_sum
  end
  return sum
end

local geometry = {}

function geometry.compute_angles()
  local sum = 0
  for i = 1, 20000 do
    sum = sum + math.sin(i) + math.floor(i / 3)
  end
  return sum
end

local function compute_fibonacci(n)
  if n < 2 then
    return n
  end
  return compute_fibonacci(n - 1) + compute_fibonacci(n - 2)
end

local function run_recursion()
  local result = compute_fibonacci(20)
  return result
end

local function sort_records()
  local records = {}
  for i = 1, 2000 do
    records[i] = {key = i * 7919 % 2003}
  end
  table.sort(records, function(a, b) return a.key < b.key end) -- comparator
end

local function produce_values()
  local sum = 0
  for i = 1, 5000 do
    sum = sum + i % 5
  end
  coroutine.yield(sum)
end

local resume_producer = coroutine.wrap(function() -- coroutine body
  while true do
    produce_values()
  end
end)

local function run_coroutine()
  for _ = 1, 20 do
    resume_producer()
  end
end

local function join_words(...)
  local parts = {}
  for i = 1, 300 do
    parts[#parts + 1] = select(i % 3 + 1, ...) .. i
  end
  local text = table.concat(parts, " "):gsub("%d", "x")
  return text
end

local function run_protected()
  for _ = 1, 5 do
    assert(pcall(join_words, "a", "b", "c"))
  end
end

local function measure(name, weight, workload)
  local start = os.clock()
  repeat
    workload()
  until os.clock() - start >= weight * unit_seconds
  measured[name] = (measured[name] or 0) + os.clock() - start
end

for _ = 1, round_count do
  measure("compute_sum", 3, function() compute_sum() end)
  measure("geometry.compute_angles", 2, function() geometry.compute_angles() end)
  measure("run_recursion", 2, function() run_recursion() end)
  measure("sort_records", 1, function() sort_records() end)
  measure("run_coroutine", 1, function() run_coroutine() end)
  measure("run_protected", 1, function() run_protected() end)
end
for name, seconds in pairs(measured) do
  print(string.format("%s %f", name, seconds))
end
