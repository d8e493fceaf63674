-- The script's first lines, which read what every step needs. Nearly every renewal
-- finds all as the last one left it, and ends here: it only moves the deadline.
-- To keep that cheap, this reads no JSON and loads no module.
--
-- given    the time
-- ARGV     after the request: the lease's ID, TTL and stamp; its channel, unless it polls
-- returns  nothing if it has renewed the lease, and otherwise what it has read

local now = ...

local LONGEST_VALUE, HASH_FIELD = 128, 'redlock-run'

-- Where INFO is refused, every field is missing.
local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

local function field(text, name)
  local _, colon = text:find('\n' .. name .. ':', 1, true)
  return colon and text:match('^[^\r]*', colon + 1)
end

-- Makes the lock's key last for at least that long from now.
local function extend_key(length)
  local left = redis.call('PTTL', KEYS[1])
  if left >= 0 and left < tonumber(length) then redis.call('PEXPIRE', KEYS[1], length) end
end

local kind = redis.call('TYPE', KEYS[1]).ok
local value = kind == 'string' and redis.call('STRLEN', KEYS[1]) <= LONGEST_VALUE and redis.call('GET', KEYS[1])
  or kind == 'hash' and redis.call('HGET', KEYS[1], HASH_FIELD)
  or kind ~= 'none' and 'not a token'

local replication = info('replication')
local role, replication_id = field(replication, 'role'), field(replication, 'master_replid')
local replicas = field(replication, 'repl_backlog_active') == '1' and select(2, replication:gsub(',state=online', '')) or nil
local place = (role or '') .. ' ' .. (replication_id or '') .. ' ' .. (replicas or '')

-- A digest of all that the answer to a renewal depends on. While it stays the same, so does the answer.
local function stamp(id, key_value)
  local stored = redis.pcall('HMGET', KEYS[2], 'format', 'value', 'member:' .. id)
  local lease = stored[3] or ''
  -- A nested lease must see to the end of its parent's.
  local ended = lease:find('"parent":', 1, true) and redis.pcall('ZCOUNT', KEYS[3], '-inf', string.format('%d', now)) ~= 0
  return redis.sha1hex((stored[1] or '') .. '\n' .. (stored[2] or '') .. '\n' .. lease .. '\n' .. (key_value or '') .. '\n'
    .. place .. (ended and ' ended' or ''))
end

if ARGV[2] then
  local id, ttl, channel = ARGV[2], ARGV[3], ARGV[5]
  local is_heard = not channel or redis.pcall('PUBSUB', 'NUMSUB', channel)[2] ~= 0
  local previous = tonumber(redis.pcall('ZSCORE', KEYS[3], id)) -- too late, if the clock has been put back
  if is_heard and previous and previous <= now + ttl and stamp(id, value) == ARGV[4] then
    extend_key(ttl) -- first, since Redis then lets us go on even if it is out of memory
    if redis.pcall('ZADD', KEYS[3], string.format('%d', now + ttl), id) == 0 then return end
  end
end

return {
  info = info, field = field, stamp = stamp,
  key = {kind = kind, value = value, extend = extend_key, HASH_FIELD = HASH_FIELD},
  replication = {
    text = replication,
    role = role,
    id = replication_id, -- it changes with the epoch, and also when a backup is taken
    replicas = replicas, -- how many are online, if the server has had any lately
  },
}
