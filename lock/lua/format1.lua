-- Format 1, which 0.1.0 writes, and its migration (I8). While a job or a waiter
-- of 0.1.0 is there, the lock stays in format 1: we wait our turn, and change
-- it only as 0.1.0 would, to run inside one of its grants or to revoke one.

local channels = require 'channels'
local detached = require 'detached'
local history = require 'history'
local inventory = require 'inventory'
local key = require 'key'
local nesting = require 'nesting'
local record = require 'record'
local recover = require 'recover'
local replication = require('head').replication
local request = require 'request'
local schedule = require 'schedule'
local server = require 'server'
local store = require 'store'
local ticks = require 'ticks'
local timing = require 'timing'

local STATE, LEASES, QUEUE = KEYS[2], KEYS[3], KEYS[4]
local me, now = request.member, server.now

local format1 = {}

-- Reading

local function read_field(name, ...)
  return record.decode(name, redis.call('HGET', STATE, name), ...)
end

local state = redis.call('HEXISTS', STATE, 'state') == 1 and read_field('state', 'leases') or {leases = 0}

local function state_of(name, old)
  if name:sub(1, 6) == 'place:' then return old.stranger and 'unidentified' or 'queued' end
  return old.kind == 'acquire' and 'detached' or old.revoked and 'revoked' or old.is_vote and 'tentative' or 'held'
end

local function read_member(name)
  local old = read_field(name, 'id', 'ttl', 'deadline')
  local member = record.copy(old)
  member.kind, member.guest, member.revoked, member.is_vote, member.deaf = nil, nil, nil, nil, nil
  member.look, member.wakes, member.stranger = nil, nil, nil
  member.period, member.anchor, member.retry_failed = nil, nil, nil
  member.state, member.nested, member.reason, member.polling = state_of(name, old), old.guest, old.revoked, old.deaf
  member.drains = old.kind == 'acquire' and not old.slot or nil
  member.deadline = tonumber(redis.call('ZSCORE', LEASES, old.id)) or old.deadline
  return member, old
end

local members, old_leases = {}, {}
for _, name in ipairs(redis.call('HKEYS', STATE)) do
  if name:sub(1, 6) == 'lease:' or name:sub(1, 6) == 'place:' then
    local member, old = read_member(name)
    -- In format 1, deleting the key ends a detached lock.
    if member.state ~= 'detached' or key.value == state.value then members[#members + 1] = member end
    if store.is_lease(member) then old_leases[member.id], old.deadline = old, member.deadline end
  end
end

local function read_schedules()
  if not (state.anchor and state.period) then return nil end
  local run = state.period_run or {id = '', fence = '0', failed = false}
  local lease = old_leases[run.id]
  local outcome = run.failed ~= nil and (run.failed and 'failed' or 'succeeded') or nil
  local tick = {
    schedule = record.digits(state.period), period = state.period, retry_failed = lease and lease.retry_failed, serial = 1,
    name = state.anchor, at = run.started or state.anchor, next = state.anchor + math.ceil(state.period / 2), begun = true,
  }
  return {[tick.schedule] = {
    runs = {{id = run.id, who = run.who, fence = run.fence, started = run.started, outcome = outcome, tick = tick}},
    last_success = run.who and outcome == 'succeeded' and state.last_success or nil,
  }}
end

-- Returns the members and the history, as format 2 has them.
function format1.read()
  inventory.check_indexes()
  store.header.fence = state.fence
  return members, {
    last_run = state.last_run, last_success = state.last_success,
    schedules = read_schedules(),
  }
end

-- Changing it as 0.1.0 would

local function save_leases()
  local last_end = tonumber(redis.call('ZRANGE', LEASES, -1, -1, 'WITHSCORES')[2])
  if key.value == state.value then
    if last_end then key.write(state.value, last_end < timing.FOREVER and last_end) else key.delete() end
  end
  state.leases, state.value = redis.call('ZCARD', LEASES), last_end and state.value
  redis.call('HSET', STATE, 'state', cjson.encode(state))
  local expiry = (last_end or now) + math.max(timing.HISTORY, 2 * (state.period or 0))
  for _, name in ipairs({STATE, LEASES, QUEUE}) do
    if last_end == timing.FOREVER then redis.call('PERSIST', name) else redis.call('PEXPIREAT', name, record.digits(expiry)) end
  end
end

local function count_slot(lease, change)
  if lease.slot and redis.call('HINCRBY', STATE, 'slot:' .. lease.slot, change) <= 0 then
    redis.call('HDEL', STATE, 'slot:' .. lease.slot)
  end
end

local function put_lease(old)
  if redis.call('HSET', STATE, 'lease:' .. old.id, cjson.encode(old)) == 1 then count_slot(old, 1) end
  redis.call('ZADD', LEASES, record.digits(old.deadline), old.id)
  save_leases()
end

-- The waiters' own scripts then hand the lock on.
local function drop_lease(old)
  redis.call('HDEL', STATE, 'lease:' .. old.id)
  redis.call('ZREM', LEASES, old.id)
  count_slot(old, -1)
  save_leases()
  for _, member in ipairs(members) do
    if member.state == 'queued' then channels.tell(member) end
  end
end

local function put_caller()
  local old = record.copy(me)
  old.kind, old.guest, old.deaf, old.nested, old.polling, old.seq, old.format1 = 'run', true, me.polling, nil, nil, nil, nil
  put_lease(old)
end

local function join(parent)
  local refusal = nesting.join(me, parent)
  if refusal then return refusal end
  me.format1 = true
  put_caller()
  return {outcome = 'granted', member = me}
end

local steps = {}

function steps.acquire(present)
  -- 0.1.0 takes any subscriber with no record for a holder that Redis forgot.
  redis.call('HDEL', STATE, 'place:' .. me.id)
  redis.call('ZREM', QUEUE, me.id)

  local holders, by_id = {}, {}
  for _, member in ipairs(present) do
    if store.is_lease(member) then holders[#holders + 1], by_id[member.id] = member, member end
  end
  for _, id in ipairs(request.within or {}) do
    for _, holder in ipairs(holders) do
      if holder.id == id and nesting.admits(holder) and key.value == state.value then return join(holder) end
    end
  end
  if request.must_join then return {outcome = 'ended'} end

  ticks.read_from({schedules = read_schedules()}, by_id)
  if me.tick and schedule.judge(me) == 'spent' then return schedule.explain(me, {outcome = 'not_due'}) end

  return {
    outcome = holders[1] and 'busy' or 'settling', holders = holders[1] and {holders[1]}, holder_count = #holders, format1 = true,
    retry_in = math.min(timing.STAGGER, request.refresh),
  }
end

function steps.renew()
  local old = old_leases[me.id]
  if not old or key.value and key.value ~= state.value then return {outcome = 'taken'} end
  old.deadline, old.revoked = me.deadline, old.revoked or not key.value and 'lost' or nil
  put_lease(old)
  local parent = request.detach and not old.revoked and old_leases[record.detached_id(me.token)]
  if parent then
    parent.deadline, parent.who.message = detached.end_after(request.detach), me.who.message or parent.who.message
    put_lease(parent)
  end
  return {outcome = old.revoked or request.detach and not parent and 'lost' or 'held'}
end

function steps.release()
  if old_leases[me.id] then drop_lease(old_leases[me.id]) end
  return {outcome = 'released'}
end

function steps.revoke()
  for _, old in pairs(old_leases) do
    local member = {id = old.id, ttl = old.ttl, polling = old.deaf}
    if old.token == request.token and (old.kind == 'acquire' or request.dead and not channels.may_be_alive(member)) then
      drop_lease(old)
    elseif old.token == request.token and request.dead then
      return {outcome = 'connected', holders = {old}}
    elseif old.token == request.token then
      old.revoked = 'forced'
      put_lease(old)
      channels.tell(member)
    end
  end
  return {outcome = 'revoked'}
end

function steps.repair() return {outcome = 'repaired'} end
function steps.forget() return {outcome = 'busy'} end
function steps.cancel() return {outcome = 'busy', format1 = true} end

-- Migrating

local is_new_server = replication.id and state.epoch and state.epoch ~= replication.id

-- When we first doubted these records. 0.1.0 ignores the field.
local function first_doubt()
  local version = redis.sha1hex((server.epoch or '') .. cjson.encode(redis.call('ZRANGE', LEASES, 0, -1, 'WITHSCORES')))
  local noted, since = (redis.call('HGET', STATE, 'doubted') or ''):match('^(%x+) (%d+)$')
  if noted == version and tonumber(since) <= now then return tonumber(since) end
  redis.call('HSET', STATE, 'doubted', version .. ' ' .. record.digits(now))
  return now
end

-- The same doubts as recover has, since 0.1.0 is not there to act on them.
local function is_present(member)
  if member.state == 'detached' then return member.deadline > now end
  if not store.is_lease(member) then
    return member.deadline > now and channels.may_be_alive(member) and not (me and member.id == me.id)
  end
  if member.deadline > now then return true end
  if is_new_server then return now < math.min(first_doubt(), recover.last_unseen_renewal()) + member.ttl end
  if not channels.may_be_alive(member) then return false end
  channels.tell(member)
  return now < first_doubt() + timing.ANSWER
end

local function must_wait(present)
  -- A holder of ours, on a server that has forgotten it, need only spare later grants.
  local is_reclaiming = request.step == 'renew' and not old_leases[me.id]
  local has_right = request.has_majority or recover.is_new_to_caller()
  for _, member in ipairs(present) do
    local is_in_the_way = member.state ~= 'detached'
    if is_reclaiming then
      is_in_the_way = is_in_the_way and store.is_lease(member)
        and (not has_right or record.fence_of(member) > record.fence_of(me))
    end
    if is_in_the_way then return true end
  end
  if is_reclaiming then return false end
  local is_paused = state.paused_until and state.paused_until > now and state.paused_until <= now + timing.RESTART_PAUSE
  return is_paused or is_new_server and now < first_doubt() + recover.pause_for_new_server()
end

local function migrate(present)
  local _, past = format1.read()
  local leases, is_kept = {}, {}
  for _, member in ipairs(present) do
    if store.is_lease(member) then leases[#leases + 1], is_kept[member] = member, true end
  end
  if past.last_run then store.append_entry(past, past.last_run) end
  for _, member in ipairs(members) do
    if store.is_lease(member) and not is_kept[member] then
      history.record_end(past, member, history.entry_for(member, member.deadline, history.outcome_at_deadline(member)))
    end
  end

  inventory.start_afresh(past, {fence = state.fence, ticket = state.ticket, epoch = server.epoch})
  store.format = store.FORMAT
  for _, book in pairs(ticks.books()) do ticks.put(ticks.latest(book)) end
  inventory.rebuild(leases)
  for _, lease in ipairs(leases) do
    if lease.state == 'detached' then detached.put(lease, 0) end
  end
  if is_new_server or state.paused_until then
    recover.pause(request.step == 'renew' and recover.pause_for_new_server() or 0)
  end
end

-- A lease that joined a grant of 0.1.0 has been forgotten. That version cannot read
-- format 2, so its holder must come back first. Returns nothing if it has had its time.
local function rejoin(present)
  for _, member in ipairs(present) do
    if member.token == me.token and member.state ~= 'detached' and store.is_lease(member) and key.value == state.value then
      put_caller()
      return {outcome = 'held', reclaimed = true}
    end
  end
  if not store.format then
    recover.run()
    store.save()
  end
  if me.quorum or not store.format and store.header.paused_until then return {outcome = 'settling'} end
end

-- Returns the answer to the request, or nothing if that is for format 2 to give.
function format1.answer_or_migrate()
  local present = {}
  for _, member in ipairs(members) do
    if is_present(member) then present[#present + 1] = member end
  end
  local reply = request.step == 'renew' and me.format1 and not old_leases[me.id] and rejoin(present)
  if reply or not store.format then return reply end
  if must_wait(present) then return steps[request.step](present) end
  -- A job of 0.1.0 on the other servers of a quorum may need this one yet.
  if request.step == 'acquire' and me.quorum and not request.may_migrate then return {outcome = 'unmigrated'} end
  migrate(present)
end

return format1
