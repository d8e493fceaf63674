-- extend_key: extends a lease in one key. While a Cluster slot migrates, a script
-- with several keys is refused unless all of them exist, so a renewal calls this
-- for the lock and then for its leases.
--
-- KEYS     the lock, or its leases
-- request  member
-- outcome  held, missing

local head = require 'head'
local key = require 'key'
local mode = require 'mode'
local record = require 'record'
local request = require 'request'
local server = require 'server'

return function()
  local name, me = KEYS[1], request.member
  if head.key.kind == 'zset' and redis.call('ZSCORE', name, me.id) then
    redis.call('ZADD', name, record.digits(server.now + me.ttl), me.id)
  elseif key.value == mode.key_value(me) then
    key.extend(me.ttl)
  else
    return {outcome = 'missing'}
  end
  return {outcome = 'held'}
end
