-- Store one batch of decisions and open its cases: all of it, or nothing.
-- ARGV[2] is the packed batch. Each case then has two values: its facts and its item.
-- include: memory
-- include: traffic

local meta = call('HMGET', key('meta'), 'installation', 'revision')
if meta[1] ~= args.installation then return {'foreign'} end
if tonumber(meta[2]) ~= args.revision then return {'stale'} end

local repeats, seen = {}, {}
for _, retry in ipairs(args.idempotency) do
  if seen[retry.key] or call('EXISTS', retry.key) == 1 then table.insert(repeats, retry.row) end
  seen[retry.key] = true
end
if #repeats > 0 then return {'repeats', repeats} end

-- Accepted items are refused too: letting only them through would bias every figure.
local open_bytes = tonumber(call('HGET', model_key('totals'), 'open_bytes')) or 0
if call('ZCARD', model_key('open')) >= args.max_open_cases or open_bytes >= args.max_open_bytes then
  return {'full'}
end
if #args.cases > 0 and is_nearly_full() then return {'short'} end

local entry = call('XADD', model_key('decisions'), '*', 'batch', ARGV[2])

local function place_of(row)
  return string.format('%s-%04d', entry, row)
end

for number, case in ipairs(args.cases) do
  local place = place_of(case.row)
  local facts, item = ARGV[2 * number + 1], ARGV[2 * number + 2]
  -- A step of priority outweighs three centuries of waiting.
  local rank = now - case.priority * 1e13
  call('HSET', model_key('case', place), 'kind', case.kind, 'state', 'waiting', 'rank', rank,
    'caller', case.caller, 'suggestion', case.suggestion, 'readings', case.readings,
    'bytes', case.bytes, 'facts', facts, case.filed and 'file' or 'content', item)
  call('ZADD', model_key('lane', case.kind), rank, place)
  call('ZADD', model_key('open'), now, place)
  if case.filed then call('SADD', key('files'), item) end
  open_bytes = open_bytes + case.bytes
end
if #args.cases > 0 then call('HSET', model_key('totals'), 'open_bytes', open_bytes) end

for _, retry in ipairs(args.idempotency) do
  call('SET', retry.key, place_of(retry.row) .. ' ' .. retry.digest, 'EX', retry.seconds)
end

return {'stored', entry, last_hour(add_to_totals(args.counts))}
