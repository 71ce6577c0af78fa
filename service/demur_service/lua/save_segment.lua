-- Put a segment's file on record, and drop from Redis what it now holds.
-- A new one starts at `first_entry`. A rewritten one `replaces` a file, and has `merged` outcomes.

if call('EXISTS', key('backing-up')) == 1 then return false end
local segment, segments = cjson.decode(args.segment), model_key('segments')

if args.replaces then
  local current = call('ZRANGEBYSCORE', segments, segment.last, segment.last)[1]
  if cjson.decode(current).file ~= args.replaces then return false end
  call('ZREM', segments, current)
  for _, file in ipairs(args.dropped) do call('SREM', key('files'), file) end
  for place, changed_at in pairs(args.merged) do
    -- One that has changed since it was read stays, and goes on overriding the segment.
    if tonumber(call('ZSCORE', model_key('settled'), place)) == changed_at then
      call('ZREM', model_key('settled'), place)
      if not call('ZSCORE', model_key('open'), place) then
        call('DEL', model_key('case', place))
        call('HDEL', model_key('history'), place)
        call('ZREM', model_key('kept'), place)
      end
    end
  end
else
  local first = call('XRANGE', model_key('decisions'), '-', '+', 'COUNT', 1)[1]
  if not first or first[1] ~= args.first_entry then return false end
  call('XTRIM', model_key('decisions'), 'MINID', segment.last + 1)
  call('HINCRBY', model_key('totals'), 'archived', segment.rows)
end

call('ZADD', segments, segment.last, args.segment)
call('SADD', key('files'), segment.file)
return true
