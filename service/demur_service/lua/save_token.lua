-- Create a token, give it a new secret, or revoke it. `args.expected` is the record as last read.

local current = call('HGET', key('tokens'), args.id)
if (current or nil) ~= args.expected then return 'raced' end

local members = key(args.role .. 's')
if args.revoked and args.role == 'admin' and call('SCARD', members) == 1
  and call('SISMEMBER', members, args.id) == 1 then
  return 'last_admin'
end

if current then call('HDEL', key('secrets'), cjson.decode(current).secret_sha256) end
call('HSET', key('tokens'), args.id, args.record)
if args.revoked then
  call('SREM', members, args.id)
else
  call('SADD', members, args.id)
  call('HSET', key('secrets'), cjson.decode(args.record).secret_sha256, args.record)
end
revise()
return 'stored'
