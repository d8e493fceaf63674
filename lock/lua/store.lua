-- The members of a lock, and their indexes, in format 2 (docs/storage.md).
-- A member changes state only through put and drop.

local clock = require 'clock'
local key = require 'key'
local mode = require 'mode'
local record = require 'record'
local server = require 'server'
local timing = require 'timing'

local STATE, LEASES, QUEUE, BACKUP = KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local FORMAT = '2'
-- The history shows 100. A lease that ends twice, as one that was given up for vanished can, has two.
local ENTRIES = 128
local digits = record.digits

local store = {FORMAT = FORMAT}
local history, leases_changed, armed_changed
local entries = {} -- those that are not saved yet

function store.load()
  local stored = redis.call('HMGET', STATE, 'format', 'header', 'value')
  store.format = stored[1] -- false until the first lease (I8)
  if (tonumber(store.format) or 0) > tonumber(FORMAT) then
    error('UPGRADE this lock was written by a newer redlock-run; upgrade this one', 0)
  elseif store.format and not tonumber(store.format) then
    error('its record "format" is damaged')
  end
  store.is_new = not stored[2]
  store.header = stored[2] and record.decode('header', stored[2], 'leases', 'detached') or {leases = 0, detached = 0}
  store.value = stored[3] ~= '' and stored[3] -- what the key should hold
  store.is_foreign = key.value and key.value ~= store.value
  history, entries, leases_changed = nil, {}, false
end

-- The backup may be all that is left (I7).
function store.is_unused() return store.is_new and not store.format and redis.call('ZCARD', BACKUP) == 0 end

-- Out of memory, Redis judges a script by its first write, and a replica
-- refuses any. Neither of these changes anything.
function store.fail_if_full()
  if clock.refusal then error(clock.refusal, 0) end
  redis.call('ZADD', QUEUE, 'XX', 0, '')
end

function store.go_on_if_full() redis.call('ZREM', QUEUE, '') end

-- What has run. It is read when first needed, and then saved with the rest.
function store.history()
  if not history then
    local json = redis.call('HGET', STATE, 'history')
    history = json and record.decode('history', json) or {}
  end
  return history
end

function store.replace_history(past, its_entries) history, entries = past, its_entries end

-- The entries are a ring of fields, so that one costs no command of its own.
function store.append_entry(past, entry)
  past.entries = (past.entries or 0) % ENTRIES + 1
  entries['entry:' .. past.entries] = cjson.encode(entry)
end

-- Each entry as JSON, by the name of its field.
function store.entries()
  local names, all = {}, {}
  for i = 1, ENTRIES do names[i] = 'entry:' .. i end
  local stored = redis.pcall('HMGET', STATE, unpack(names))
  for i, name in ipairs(names) do all[name] = entries[name] or stored[i] or nil end
  return all
end

local function is_waiter(member) return member.state == 'queued' or member.state == 'unidentified' end

function store.is_lease(member) return member ~= nil and not is_waiter(member) and member.state ~= 'cancelled' end

function store.decode_member(name, json)
  local member = record.decode(name, json, 'id', 'state', 'ttl', 'deadline')
  local is_placed = store.is_lease(member) and member.fence or not store.is_lease(member) and member.ticket
  if not is_placed or member.state ~= 'unidentified' and not (member.token and member.slots) then
    error('its record "' .. name .. '" is incomplete')
  end
  return member
end

function store.member(id)
  local json = redis.call('HGET', STATE, 'member:' .. id)
  local member = json and store.decode_member('member:' .. id, json) or nil
  if member and member.id ~= id then error('its record "member:' .. id .. '" is misplaced') end
  return member
end

function store.lease(id)
  local member = store.member(id)
  return store.is_lease(member) and member or nil
end

-- The leases that end first, with their true deadlines: head.lua moves only the index.
function store.leases(count)
  local leases = {}
  local index = count ~= 0 and redis.call('ZRANGE', LEASES, 0, (count or 0) - 1, 'WITHSCORES') or {}
  for i = 1, #index, 2 do
    local lease = store.lease(index[i])
    if lease then
      lease.deadline = tonumber(index[i + 1])
      leases[#leases + 1] = lease
    end
  end
  return leases
end

-- The order in which to end leases, since a run can leave a freeze in a detached one's place.
function store.is_detached_first(a, b)
  if (a.state == 'detached') ~= (b.state == 'detached') then return a.state == 'detached' end
  return a.deadline < b.deadline
end

local function lease_end(rank)
  return store.header.leases > 0 and tonumber(redis.call('ZRANGE', LEASES, rank, rank, 'WITHSCORES')[2]) or nil
end

function store.first_lease_end() return lease_end(0) end
function store.last_lease_end() return lease_end(-1) end

function store.expired_leases()
  return store.leases(redis.call('ZCOUNT', LEASES, '-inf', digits(server.now)))
end

-- Whether a lease that is being renewed ends after the given moment.
function store.has_run_ending_after(moment)
  local after = '(' .. digits(moment)
  local leases = redis.call('ZCOUNT', LEASES, after, '+inf')
  return leases > 0 and leases > redis.call('ZCOUNT', BACKUP, after, '+inf')
end

-- The head of the queue has rank 0.
function store.waiter_at(rank)
  local id = redis.call('ZRANGE', QUEUE, rank, rank)[1]
  if not id then return nil end
  local waiter = store.member(id)
  if waiter and is_waiter(waiter) then return waiter end
  redis.call('ZREM', QUEUE, id)
  return store.waiter_at(rank)
end

-- The freeze that keeps everyone out, or else the detached lease that ends last.
function store.longest_hold()
  local lease
  for _, json in ipairs(redis.call('ZRANGE', BACKUP, store.header.frozen and 0 or -1, -1)) do
    lease = store.decode_member('backup', json)
    if lease.failure or lease.closes then break end
  end
  return lease
end

function store.place_of(waiter) return redis.call('ZRANK', QUEUE, waiter.id) + 1 end

-- Until the next put, which goes by the ticket again. A quorum has no urgent waiters.
function store.move_to_front(waiter) redis.call('ZADD', QUEUE, 0, waiter.id) end

-- Counts that are usually zero are left out.
local function add(count, change)
  local sum = (count or 0) + change
  return sum > 0 and sum or nil
end

local function count_lease(lease, change)
  local header = store.header
  if lease.failure or lease.closes then header.frozen = add(header.frozen, change) end
  if lease.parent then header.nested = add(header.nested, change) end
  header.leases = header.leases + change
  if lease.state == 'detached' then header.detached = header.detached + change end
  if lease.slot then require('slots').count_lease(lease.slot, change) end
  if header.leases == 0 then store.value, header.ttl, header.needs, header.compat, header.armed = false, nil, nil, nil, nil end
end

local function drop_backup(lease)
  redis.call('ZREM', BACKUP, redis.call('HGET', STATE, 'member:' .. lease.id) or '')
end

local function index_lease(lease, json)
  local header = store.header
  redis.call('ZADD', LEASES, digits(lease.deadline), lease.id)
  if lease.state == 'detached' then
    redis.call('ZADD', BACKUP, digits(lease.deadline), json) -- I7
  else
    header.ttl = math.max(header.ttl or 0, lease.ttl)
  end
  header.needs = lease.needs and math.max(header.needs or 0, lease.needs) or header.needs
  header.compat, header.armed = lease.compat or header.compat, lease.hold_on_failure or header.armed
  store.value, leases_changed = mode.key_value(lease), true
  if lease.state ~= 'tentative' then store.format = FORMAT end
end

-- Stores a member in the given state. One that has no state yet must have no record.
function store.put(member, state)
  local was = member.state
  local was_lease = was and store.is_lease(member)
  if was == 'detached' then drop_backup(member) end
  member.state = state
  local json = cjson.encode(member)
  redis.call('HSET', STATE, 'member:' .. member.id, json)
  if is_waiter(member) then
    redis.call('ZADD', QUEUE, member.ticket, member.id)
    return
  end
  if was and not was_lease then redis.call('ZREM', QUEUE, member.id) end
  if state == 'cancelled' then return end
  if not was_lease then count_lease(member, 1) end
  index_lease(member, json)
end

function store.drop(member)
  if member.state == 'detached' then drop_backup(member) end
  redis.call('HDEL', STATE, 'member:' .. member.id)
  if store.is_lease(member) then
    redis.call('ZREM', LEASES, member.id)
    count_lease(member, -1)
    leases_changed, armed_changed = true, armed_changed or member.hold_on_failure
  else
    redis.call('ZREM', QUEUE, member.id)
  end
  member.state = nil
end

function store.is_consistent()
  return redis.call('ZCARD', LEASES) == store.header.leases and redis.call('ZCARD', BACKUP) == store.header.detached
end

-- With no record of a holder, the key itself can still show that it is one.
function store.key_has_token(member)
  if not (store.is_foreign and key.value == mode.key_value(member)) then return false end
  store.is_foreign, leases_changed = false, true
  return true
end

-- The key exists as long as some lease does (I2). A foreign one is never touched.
local function save_key(last_end)
  if store.is_foreign then return end
  if not last_end then return key.delete() end
  local header = store.header
  -- A run that may leave a freeze must leave no gap before someone notices its end.
  local is_pinned = last_end >= timing.FOREVER or header.armed or header.detached > 0 and header.evicts
  key.write(store.value, not is_pinned and last_end, header.compat)
end

local function is_any_armed()
  for _, lease in ipairs(store.leases()) do
    if lease.hold_on_failure then return true end
  end
end

-- How long records are kept, given the gap between ticks.
function store.retention(period) return math.max(timing.HISTORY, 2 * period) end

function store.save()
  local header, last_end = store.header, store.last_lease_end()
  if armed_changed and header.armed then header.armed = is_any_armed() end
  if leases_changed or last_end and not key.value then save_key(last_end) end

  local fields = {'header', cjson.encode(header), 'value', store.value or ''}
  if store.format then fields[#fields + 1], fields[#fields + 2] = 'format', FORMAT end
  if history then fields[#fields + 1], fields[#fields + 2] = 'history', cjson.encode(history) end
  for name, json in pairs(entries) do fields[#fields + 1], fields[#fields + 2] = name, json end
  redis.call('HSET', STATE, unpack(fields))

  -- What nobody renews must have no expiry, or Redis may evict it (I7).
  local is_pinned = header.detached > 0 or header.armed or header.period and header.evicts
  local expiry = digits((last_end or server.now) + store.retention(header.period or 0))
  for _, name in ipairs({STATE, QUEUE, last_end and LEASES}) do
    if is_pinned then redis.call('PERSIST', name) else redis.call('PEXPIREAT', name, expiry) end
  end
end

return store
