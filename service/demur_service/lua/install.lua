-- Mark an empty Redis as ours. The first replica to get here wins.

if call('HSETNX', key('meta'), 'format', args.format) == 1 then
  call('HSET', key('meta'), 'installation', args.installation, 'id_key', args.id_key, 'revision', 0)
end
return call('HMGET', key('meta'), 'format', 'installation', 'id_key')
