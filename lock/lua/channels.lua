-- Every holder and waiter subscribes to a channel of its own. That is how it
-- is told things, and a sign of life that no loss of data can erase.
-- Channels may be forbidden, so nothing here may fail the script.

-- Channels ignore the DB number. The TTL is in the name for roll_call.
local channel_prefix = state_key .. ':' .. request.db .. ':'

local function channel_of(member)
  return channel_prefix .. member.ttl .. ':' .. member.id
end

-- Whoever cannot be checked is taken to be alive.
local function is_listening(member)
  if member.deaf then return true end
  local reply = redis.pcall('PUBSUB', 'NUMSUB', channel_of(member))
  return reply.err ~= nil or reply[2] > 0
end

-- An empty message means "look now".
local function tell(member, message)
  if not member.deaf then redis.pcall('PUBLISH', channel_of(member), message or '') end
end

local function are_channels_allowed()
  return type(redis.pcall('PUBLISH', channel_prefix, '')) == 'number'
end

local function subscribers()
  local pattern = channel_prefix:gsub('[%[%]%*%?\\]', '\\%0') .. '*'
  local members = {}
  for _, channel in ipairs(redis.pcall('PUBSUB', 'CHANNELS', pattern)) do
    local ttl, id = channel:sub(#channel_prefix + 1):match('^(%d+):([%x-]+)$')
    if id then members[#members + 1] = {id = id, ttl = tonumber(ttl)} end
  end
  return members
end
