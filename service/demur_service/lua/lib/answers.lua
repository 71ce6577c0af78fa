-- The history of a decision's answer, and telling its caller when that answer changes.

local CANNOT_TELL = -1

-- `decision` has the place, the caller and, if it was accepted, the model's answer.
-- `step` has the source (review, audit or truth), the label and perhaps a note.
local function add_to_history(decision, step)
  local history = decode_or(call('HGET', model_key('history'), decision.place), {})
  local answer, outranked = decision.answer, false
  for _, earlier in ipairs(history) do
    answer = earlier.answer
    outranked = outranked or (earlier.source == 'truth' and step.source ~= 'truth')
  end

  step.at = now
  step.answer = outranked and answer or step.label
  -- An audit on which nobody can tell leaves the model's answer standing.
  if step.answer == CANNOT_TELL and decision.answer then step.answer = decision.answer end
  if step.answer ~= answer then step.event = answer and 'corrected' or 'resolved' end
  table.insert(history, step)
  call('HSET', model_key('history'), decision.place, cjson.encode(history))
  mark_for_archive(decision.place)
  if not step.event then return end

  local location = args.model .. ' ' .. decision.place
  call('PUBLISH', key('answers'), location)
  for _, json in ipairs(call('HVALS', key('webhooks'))) do
    local webhook = cjson.decode(json)
    if (webhook.model or args.model) == args.model
      and (webhook.caller or decision.caller) == decision.caller then
      call('ZADD', key('webhook', webhook.id, 'due'), now, location .. ' ' .. #history)
    end
  end
end
