-- How much waits, and since when.

local function lane(name)
  return call('ZCARD', model_key('lane', name))
end

local _, oldest = head(model_key('open'))
return {
  lane('deferred') + lane('audit') + lane('again'),
  call('ZCARD', model_key('leases')),
  call('ZCARD', model_key('raised')),
  args.deadline_ms and call('ZCOUNT', model_key('open'), '-inf', now - args.deadline_ms) or 0,
  oldest and now - oldest or 0,
}
