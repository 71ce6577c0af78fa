-- Note how an attempt went: done, to be retried with back-off, or failed until an admin replays it.

local function webhook_key(name)
  return key('webhook', args.webhook, name)
end

if call('ZREM', webhook_key('due'), args.delivery) == 0 then return end
if not args.error then
  call('HDEL', webhook_key('attempts'), args.delivery)
  return
end

local count = decode_or(call('HGET', webhook_key('attempts'), args.delivery), {count = 0}).count + 1
call('HSET', webhook_key('attempts'), args.delivery, cjson.encode({count = count, error = args.error}))
if count >= args.max_attempts then
  call('ZADD', webhook_key('failed'), now, args.delivery)
else
  local wait_ms = math.min(1000 * 2 ^ (count - 1), 3600000) * args.jitter
  call('ZADD', webhook_key('due'), now + math.floor(wait_ms), args.delivery)
end
