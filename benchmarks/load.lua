-- For wrk. Arguments: the requests' folder. PORTS has a port for each thread.
local ports, started = {}, 0
for port in os.getenv("PORTS"):gmatch("%d+") do ports[#ports + 1] = port end

function setup(thread)
  thread.addr = wrk.lookup("127.0.0.1", ports[started % #ports + 1])[1]
  thread:set("place", started * 97)
  started = started + 1
end

local requests = {}

function init(arguments)
  while true do
    local file = io.open(arguments[1] .. "/" .. #requests, "rb")
    if not file then break end
    requests[#requests + 1] = file:read("*a")
    file:close()
  end
end

function request()
  place = place % #requests + 1
  return requests[place]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "rate": %f, "median": %f, "p99": %f, "errors": %d}',
    summary.requests, summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
