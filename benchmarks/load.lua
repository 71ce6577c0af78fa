-- wrk's arguments are a token, a content type and the files to send.

local requests, sent = {}, 0

function init(args)
  wrk.headers['Authorization'], wrk.headers['Content-Type'] = 'Bearer ' .. args[1], args[2]
  for at = 3, #args do
    local file = assert(io.open(args[at], 'rb'))
    table.insert(requests, wrk.format('POST', nil, nil, file:read('*a')))
    file:close()
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('[%f, %f, %f, %d]',
    (summary.requests - errors.status) / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
