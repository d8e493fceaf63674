-- The lock's data, and the only code that knows how it is laid out.
-- The files of this folder are joined into one script; see lua.go.
--
-- KEYS  the lock, its state hash, its leases, its queue (docs/storage.md)
-- ARGV  a request, as JSON

local lock_key, state_key, leases_key, queue_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local request = cjson.decode(ARGV[1])
local steps = {}

local FORMAT = '1'
local FOREVER = 9e13 -- a deadline in ms that cjson's 14 digits still hold
local HISTORY_MS = 30 * 24 * 3600 * 1000
local LONGEST_VALUE = 128

local time = redis.call('TIME')
local now_us = time[1] * 1e6 + time[2]
local now = math.floor(now_us / 1000)

local state -- what outlasts any one holder
local key_value -- what the lock's key held when this script began, or false
local is_foreign -- the key exists, and no lease of ours accounts for it
local leases_changed = false

-- Lua's own conversion keeps 14 digits, which would corrupt microseconds.
local function digits(number)
  return string.format('%d', number)
end

-- A number that rises with each call, and across a loss of the data too.
local function successor(previous)
  return digits(math.max((tonumber(previous) or 0) + 1, now_us))
end

local function is_exclusive(member)
  return not member.shared and member.slots == 1
end

-- What the lock's key holds for this member. Members may hold the lock
-- together only if they agree on it. No token contains a space.
local function value_for(member)
  if is_exclusive(member) then return member.token end
  return member.shared and 'redlock-run shared' or 'redlock-run slots ' .. member.slots
end

local function read_record(field)
  local json = redis.call('HGET', state_key, field)
  return json and cjson.decode(json) or nil
end

local function lease_of(id) return read_record('lease:' .. id) end
local function place_of(id) return read_record('place:' .. id) end

-- A request that timed out may still arrive, after those that replaced it.
local function is_outdated(member)
  local record = lease_of(member.id) or place_of(member.id)
  return record ~= nil and (record.look or 0) > (member.look or 0)
end

local function all_leases(last)
  local leases, index = {}, redis.call('ZRANGE', leases_key, 0, last or -1, 'WITHSCORES')
  for i = 1, #index, 2 do
    local lease = lease_of(index[i])
    if lease then
      lease.deadline = tonumber(index[i + 1]) -- keep.lua moves only the index
      leases[#leases + 1] = lease
    end
  end
  return leases
end

local function lease_end(rank)
  return tonumber(redis.call('ZRANGE', leases_key, rank, rank, 'WITHSCORES')[2])
end

local function put_lease(lease)
  if redis.call('HSET', state_key, 'lease:' .. lease.id, cjson.encode(lease)) == 1 then
    state.leases, state.value = state.leases + 1, value_for(lease)
    if lease.slot then redis.call('HINCRBY', state_key, 'slot:' .. lease.slot, 1) end
  end
  redis.call('ZADD', leases_key, digits(lease.deadline), lease.id)
  leases_changed = true
end

local function drop_lease(lease)
  redis.call('HDEL', state_key, 'lease:' .. lease.id)
  redis.call('ZREM', leases_key, lease.id)
  if lease.slot and redis.call('HINCRBY', state_key, 'slot:' .. lease.slot, -1) <= 0 then
    redis.call('HDEL', state_key, 'slot:' .. lease.slot)
  end
  state.leases, leases_changed = state.leases - 1, true
end

local function is_slot_free(slot)
  return redis.call('HEXISTS', state_key, 'slot:' .. slot) == 0
end

local function put_place(waiter, ticket)
  redis.call('HSET', state_key, 'place:' .. waiter.id, cjson.encode(waiter))
  redis.call('ZADD', queue_key, ticket or waiter.ticket, waiter.id)
end

local function drop_place(id)
  redis.call('HDEL', state_key, 'place:' .. id)
  redis.call('ZREM', queue_key, id)
end

-- Out of memory, a script may go on only if its first write needs none.
local function write_even_if_full()
  redis.call('PEXPIRE', state_key, HISTORY_MS)
end

-- The state hash is gone, but the key itself still vouches for the member.
local function adopt_key(member)
  local is_mine = is_foreign and key_value == value_for(member)
  if is_mine then is_foreign = false end
  return is_mine
end

-- Returns false if no state is stored.
local function load()
  local kind = redis.call('TYPE', lock_key).ok
  if kind == 'string' and redis.call('STRLEN', lock_key) <= LONGEST_VALUE then
    key_value = redis.call('GET', lock_key)
  else
    key_value = kind ~= 'none' and 'not a token'
  end
  local stored = redis.call('HMGET', state_key, 'format', 'state')
  if stored[1] and stored[1] ~= FORMAT then
    error('this lock was written by a newer redlock-run; upgrade this one', 0)
  end
  state = stored[2] and cjson.decode(stored[2]) or {leases = 0}
  is_foreign = key_value and key_value ~= state.value
  return stored[2] ~= false
end

-- The key exists exactly as long as some lease does. A foreign one is never touched.
local function save_lock_key(last_end)
  if is_foreign then return end
  if state.leases == 0 then
    redis.call('DEL', lock_key)
  elseif last_end == FOREVER then
    redis.call('SET', lock_key, state.value)
  else
    redis.call('SET', lock_key, state.value, 'PXAT', digits(last_end))
  end
end

local function save()
  local last_end = lease_end(-1) or now
  if leases_changed then save_lock_key(last_end) end
  if state.leases == 0 then state.value = nil end
  redis.call('HSET', state_key, 'format', FORMAT, 'state', cjson.encode(state))

  local expiry = digits(last_end + math.max(HISTORY_MS, 2 * (state.period or 0)))
  for _, key in ipairs({state_key, leases_key, queue_key}) do
    if last_end == FOREVER then
      redis.call('PERSIST', key)
    else
      redis.call('PEXPIREAT', key, expiry)
    end
  end
end
