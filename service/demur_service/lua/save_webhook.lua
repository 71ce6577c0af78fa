-- Register a webhook or, given none, remove it with its deliveries.

if args.webhook then
  call('HSET', key('webhooks'), args.id, args.webhook)
else
  call('HDEL', key('webhooks'), args.id)
  for _, name in ipairs({'due', 'failed', 'attempts'}) do
    call('UNLINK', key('webhook', args.id, name))
  end
end
