-- One trace inlines both callees, and most of its time is in compute_wave.
local function create_wave()
  return function(values, i)
    local value = values[i % 8 + 1]
    if value < 0 then -- a branch, at which the trace takes a snapshot
      return 0
    end
    return value * math.sin(value * i) * math.cos(value * i)
  end
end

-- With several closures of one prototype, the trace has no constant for the function.
local compute_wave = create_wave(create_wave(), create_wave(), create_wave())

local function add_wave(sum, values, i)
  local wave = compute_wave(values, i)
  return sum + wave
end

local function run_loop(count)
  local sum, values = 0, {1, 2, 3, 4, 5, 6, 7, 8}
  for i = 1, count do
    sum = add_wave(sum, values, i)
  end
  return sum
end

print(run_loop(4000000))
