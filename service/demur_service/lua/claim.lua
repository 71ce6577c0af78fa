-- Lease the next case to a reviewer.
-- include: queue

expire_leases()

local own_lane = model_key('lane', 'again', args.reviewer)
local last_seen = tonumber(call('ZSCORE', model_key('claimers'), args.reviewer))
if not last_seen then call('ZUNIONSTORE', own_lane, 1, model_key('lane', 'again')) end
-- An idle reviewer asks often, and each write costs a flush of the disk.
if not last_seen or now - last_seen > 60000 then
  call('ZADD', model_key('claimers'), now, args.reviewer)
end

local place = args.audit_first and head(model_key('lane', 'audit'))
if not place then
  local best = math.huge
  for _, lane in ipairs({own_lane, model_key('lane', 'deferred'), model_key('lane', 'audit')}) do
    local first, rank = head(lane)
    if first and (rank < best or (rank == best and first < place)) then place, best = first, rank end
  end
end
if not place then return nil end

local case = load_case(place)
local expires_at = now + args.lease_ms
move(case, 'claimed')
call('HSET', case.key, 'holder', args.reviewer, 'lease', args.lease, 'claimed_at', now)
call('ZADD', model_key('leases'), expires_at, place)
return {place, expires_at, call('HGET', case.key, 'facts')}
