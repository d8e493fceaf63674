-- What the server says of itself. INFO may be refused; then only the time is known.

local clock = require 'clock'
local head = require 'head'

local info, field, replication = head.info, head.field, head.replication
local general = info('server')

local server = {now = clock.now}

-- The history that this server followed before it was promoted, if it was.
local followed = field(replication.text, 'master_replid2')
server.was_promoted = followed ~= nil and followed:find('[^0]') ~= nil

-- The epoch changes whenever writes may have been lost: at a restart, and at a
-- promotion. The replication ID would also change when a backup is taken.
local run_id = field(general, 'run_id')
server.epoch = run_id and run_id:sub(1, 12) .. (server.was_promoted and '.' .. followed:sub(1, 6) or '')

-- The latest moment at which the server can have started.
function server.started()
  local uptime = tonumber(field(general, 'uptime_in_seconds'))
  return uptime and math.min((math.floor(server.now / 1000) - uptime + 1) * 1000, server.now)
end

-- Whether a key is safe from eviction only if it has no expiry.
function server.evicts_expiring_keys()
  local policy = field(info('memory'), 'maxmemory_policy')
  return not policy or policy:sub(1, 8) == 'volatile'
end

-- If so, a script that is not in the cache may still be in use. Before Redis 7, all
-- kinds of SCRIPT have one count.
function server.may_have_dropped_scripts()
  local commands = info('commandstats')
  return not field(commands, 'cmdstat_info') or field(commands, 'cmdstat_script|flush') or field(commands, 'cmdstat_script')
    or (field(info('stats'), 'evicted_scripts') or '0') ~= '0'
end

-- Encodes a reply, with what the caller needs to judge the server that gave it.
function server.sign(reply)
  reply.now, reply.epoch = server.now, server.epoch
  reply.replicated, reply.replicas = replication.replicas and true, replication.replicas
  reply.cluster = general:find('_mode:cluster', 1, true) and true
  return cjson.encode(reply)
end

return server
