-- Add a stretch of the two streams to the stored sums, unless somebody else got there first.

local function monitor_key(name)
  return model_key('monitor', name)
end

for stream, entry in pairs(args.cursors) do
  if (call('HGET', monitor_key('cursors'), stream) or '0-0') ~= entry then return 0 end
end
for stream, entry in pairs(args.reached) do
  call('HSET', monitor_key('cursors'), stream, entry)
end
call('XTRIM', model_key('findings'), 'MINID', '~', args.reached.findings)

for book, fields in pairs(args.sums) do
  for field, amount in pairs(fields) do
    call('HINCRBYFLOAT', book, field, amount)
  end
end
-- A late verdict brings an expired slot back, and this removes it again.
for slot, at in pairs(args.expiries) do
  call('PEXPIREAT', slot, at)
end
for scope, at in pairs(args.scopes) do
  call('ZADD', monitor_key('scopes'), at, scope)
end

for list, items in pairs(args.items) do
  call('RPUSH', list, unpack(items))
  call('LTRIM', list, -args.items_watched, -1)
  call('PEXPIRE', list, args.idle_ms)
end

for _, audit in ipairs(args.drawn) do
  call('ZADD', monitor_key('unanswered'), audit[2], audit[1])
end
for _, audit in ipairs(args.answered) do
  call('ZREM', monitor_key('unanswered'), audit.place)
  call('ZREM', audit.key, audit.was)
  call('ZADD', audit.key, audit.at, audit.is)
  call('ZREMRANGEBYRANK', audit.key, 0, -args.audits_watched - 1)
  call('PEXPIRE', audit.key, args.idle_ms)
end
return 1
