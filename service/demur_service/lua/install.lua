-- Mark an empty Redis as ours. The first replica to get here wins.

if call('EXISTS', key('meta')) == 0 then
  call('HSET', key('meta'), 'format', args.format, 'installation', args.installation,
    'id_key', args.id_key, 'revision', 0)
end
return call('HMGET', key('meta'), 'format', 'installation', 'id_key')
