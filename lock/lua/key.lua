-- The lock's own key, which other programs may use too. No other module touches it,
-- but for head.lua, which reads and extends it.
--
-- It holds one value, as a string or in Redisson's form: a hash, since Redisson
-- fails at any other type, and waits while a hash lacks its own field.

local found = require('head').key
local record = require 'record'

local REDISSON = 'redisson'

-- value is what it holds, or false.
local key = {value = found.value, extend = found.extend}

local name, form = KEYS[1], found.kind == 'hash' and REDISSON or nil

local function set(value, compat)
  if compat ~= REDISSON then return redis.call('SET', name, value) end
  redis.call('DEL', name)
  redis.call('HSET', name, found.HASH_FIELD, value)
end

-- Without an expiry, the key lasts until it is deleted. Without compat, it is a string.
function key.write(value, expiry, compat)
  if value ~= key.value or compat ~= form or not expiry then set(value, compat) end
  if expiry then redis.call('PEXPIREAT', name, record.digits(expiry)) end
  key.value, form = value, compat
end

-- Redisson's waiters sleep until the key would expire, unless they get this
-- message. In a Cluster they listen on a shard channel, if the server has those.
local function wake_redisson()
  local channel = 'redisson_lock__channel:' .. (name:find('{', 1, true) and name or '{' .. name .. '}')
  redis.pcall('PUBLISH', channel, '0')
  redis.pcall('SPUBLISH', channel, '0')
end

function key.delete()
  if key.value then redis.call('DEL', name) end
  if form == REDISSON then wake_redisson() end
  key.value, form = false, nil
end

function key.time_left() return redis.call('PTTL', name) end

return key
