-- Every key of ours at one instant, and the files that they name. Redis does nothing else meanwhile.

local passing = {[key('backing-up')] = true, [key('archiving')] = true}
local keys = {}
for _, name in ipairs(call('KEYS', key('*'))) do
  local dump = not passing[name] and call('DUMP', name)
  if dump then table.insert(keys, {name, math.max(call('PTTL', name), 0), dump}) end
end
return {keys, call('SMEMBERS', key('files'))}
