-- Extends a lease in one key. While a Cluster slot migrates, a script with
-- several keys is refused unless all of them exist, so a renewal calls this
-- for the lock and then for its leases.
--
-- KEYS     the lock, or its leases
-- ARGV     the lock's value or the lease's id; the TTL in ms
-- returns  "held" or "missing"

local key, name, ttl = KEYS[1], ARGV[1], tonumber(ARGV[2])
local kind = redis.call('TYPE', key).ok

if kind == 'zset' and redis.call('ZSCORE', key, name) then
  local time = redis.call('TIME')
  redis.call('ZADD', key, string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000) + ttl), name)
elseif kind == 'string' and redis.call('GET', key) == name then
  local left = redis.call('PTTL', key)
  if left >= 0 and left < ttl then redis.call('PEXPIRE', key, ttl) end
else
  return 'missing'
end
return 'held'
