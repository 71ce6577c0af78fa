-- Make some of a webhook's undelivered events due now, with a fresh count of attempts.

local replayed = 0
for _, delivery in ipairs(args.deliveries) do
  if call('HDEL', key('webhook', args.webhook, 'attempts'), delivery) == 1 then
    call('ZREM', key('webhook', args.webhook, 'failed'), delivery)
    call('ZADD', key('webhook', args.webhook, 'due'), now, delivery)
    replayed = replayed + 1
  end
end
return replayed
