-- What every script starts with. docs/storage.md lists the keys.

local args = cjson.decode(ARGV[1])
local call = redis.call

-- Redis's clock, in milliseconds, so that replicas need not agree on the time.
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(...)
  return table.concat({'demur', ...}, ':')
end

local function model_key(...)
  return key('model', args.model, ...)
end

-- While a backup copies the keys, it is told of each one that a script touches.
local touched = key('backing-up', 'touched')
if call('EXISTS', touched) == 1 then
  call = function(command, name, ...)
    redis.call('ZADD', touched, now, name)
    return redis.call(command, name, ...)
  end
end

local function decode_or(json, fallback)
  return json and cjson.decode(json) or fallback
end

-- The member of a sorted set with the least score, and that score.
local function head(set)
  local first = call('ZRANGE', set, 0, 0, 'WITHSCORES')
  return first[1], tonumber(first[2])
end

-- The archiver takes a decision's outcome out of Redis once it has been left alone for a while.
local function mark_for_archive(place)
  call('ZADD', model_key('settled'), now, place)
end

-- Workers cache tokens and model settings, and store nothing under an old revision of them.
local function revise()
  call('HINCRBY', key('meta'), 'revision', 1)
end
