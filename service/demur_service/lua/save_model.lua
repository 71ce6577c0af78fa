-- Replace a model's state and log the change. `args.expected` is the state as last read.

if (call('HGET', key('models'), args.model) or nil) ~= args.expected then return 'raced' end

call('HSET', key('models'), args.model, args.state)
call('RPUSH', model_key('changes'), args.change)
if args.point then call('HSET', model_key('points'), args.point_id, args.point) end
revise()
return 'stored'
