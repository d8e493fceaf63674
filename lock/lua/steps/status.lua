-- status: describes the lock, and writes nothing.
--
-- request  entries (whether to add those of the history)
-- outcome  status

local channels = require 'channels'
local history = require 'history'
local inventory = require 'inventory'
local key = require 'key'
local mode = require 'mode'
local record = require 'record'
local recover = require 'recover'
local request = require 'request'
local schedule = require 'schedule'
local server = require 'server'
local store = require 'store'
local ticks = require 'ticks'

local now = server.now

local function read()
  store.load()
  if store.format == '1' then return require('format1').read() end
  inventory.check_indexes()
  return inventory.members(), store.history()
end

-- Returns the lease as the next write will leave it: itself, a freeze, or nothing.
local function foresee(lease, past)
  local is_run = lease.state ~= 'detached'
  lease.silent = history.is_silent(lease) or nil
  if is_run and recover.is_new_epoch() then lease.deadline = recover.deadline_after_loss(lease) end
  if lease.deadline > now or not record.is_understood(lease) then
    -- A run's deadline can lie further off only if the clock has been put back.
    if is_run then lease.deadline = math.min(lease.deadline, now + lease.ttl) end
    return lease
  end
  local entry = history.entry_for(lease, lease.deadline, history.outcome_at_deadline(lease))
  history.record_end(past, lease, entry)
  local freeze = lease.hold_on_failure and require('detached').freeze_for(lease, entry)
  if freeze then freeze.state = 'detached' end
  return freeze
end

local function list_entries(past)
  local list = {past.last_run and cjson.encode(past.last_run)} -- it may have come from another server, or from format 1
  for _, json in pairs(store.entries()) do list[#list + 1] = json end
  return list[1] and list
end

return function()
  local members, past = read()
  table.sort(members, function(a, b) return tonumber(a.ticket or a.deadline) < tonumber(b.ticket or b.deadline) end)

  local holders, waiters, leases = {}, {}, {}
  local is_foreign, is_settling = key.value, (store.header.paused_until or 0) > now
  for _, member in ipairs(members) do
    if store.is_lease(member) then
      is_foreign = is_foreign and key.value ~= mode.key_value(member)
      local holder = foresee(member, past)
      if holder then holders[#holders + 1], leases[holder.id] = holder, holder end
    elseif member.state ~= 'cancelled' and member.deadline > now and channels.may_be_alive(member) then
      if member.state == 'queued' then waiters[#waiters + 1] = member else is_settling = true end
    end
  end

  ticks.read_from(past, leases)
  return {
    outcome = 'status',
    holders = holders[1] and holders, -- cjson would write an empty list as {}
    waiters = waiters[1] and waiters,
    unused = store.is_unused() or nil,
    entries = request.entries and list_entries(past) or nil,
    settling = is_settling or nil,
    foreign = is_foreign and true or nil,
    foreign_ttl = is_foreign and key.time_left() or nil,
    hold = store.header.hold,
    run = past.last_run,
    last_success = past.last_success,
    schedules = schedule.list(),
  }
end
