-- Renew a lease, or give the case back: released as it was, or skipped.
-- include: queue

local case = load_case(args.place)
if not case or not holds(case, args.reviewer, args.lease) then return nil end

if args.action == 'renew' then
  call('ZADD', model_key('leases'), now + args.lease_ms, case.place)
  return now + args.lease_ms
elseif args.action == 'skip' then
  case.skippers[args.reviewer] = true
  call('HSET', case.key, 'skippers', cjson.encode(case.skippers))
  set_back(case, 'skipped')
else
  requeue(case)
end
return now
