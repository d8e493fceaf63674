-- Stands between the script and Redis, and simulates what a test must control:
-- the clock, the lock key's expiry, INFO and subscriptions. It notes each
-- message and each change of a member's state.
local world, real, events = cjson.decode(table.remove(ARGV)), redis, {}
local expiry_key = KEYS[1] .. ':expiry'
if (tonumber(real.call('GET', expiry_key)) or world.now) < world.now then real.call('DEL', KEYS[1], expiry_key) end

local function simulate(command, name, ...)
  local value, record = ...
  if command == 'TIME' then return {math.floor(world.now / 1000), world.now % 1000 * 1000} end
  if command == 'INFO' then return world.info end
  if command == 'PUBSUB' and name == 'NUMSUB' then return {value, world.subscribers[value] or 0} end
  if command == 'PUBSUB' then
    real.call('PUBSUB', 'NUMPAT') -- so that a test can count scans
    local channels = {}
    for channel in pairs(world.subscribers) do channels[#channels + 1] = channel end
    table.sort(channels)
    return channels
  end
  if command == 'PUBLISH' then
    events[#events + 1] = {channel = name, message = value}
    return 0
  end
  if name == KEYS[1] and command == 'PTTL' and real.call('EXISTS', expiry_key) == 1 then
    return real.call('GET', expiry_key) - world.now
  end
  if name == KEYS[1] and command == 'PEXPIRE' then return real.call('SET', expiry_key, world.now + value) end
  if name == KEYS[1] and command == 'PEXPIREAT' then real.call('SET', expiry_key, value) end
  if name == KEYS[1] and (command == 'SET' or command == 'DEL') then real.call('DEL', expiry_key) end
  if (command == 'HSET' or command == 'HDEL') and value:sub(1, 7) == 'member:' then
    local before = real.call('HGET', name, value)
    events[#events + 1] = {
      member = value:sub(8),
      from = before and cjson.decode(before).state or 'absent',
      to = record and cjson.decode(record).state or 'absent',
    }
  end
end

local redis = {
  sha1hex = real.sha1hex,
  call = function(...) return simulate(...) or real.call(...) end,
  pcall = function(...) return simulate(...) or real.pcall(...) end,
}
local reply = (function() SCRIPT end)()
return {reply, events[1] and cjson.encode(events) or '[]'}
