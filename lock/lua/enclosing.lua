-- How a caller comes in under one of the leases that it has named as its own.

local history = require 'history'
local nesting = require 'nesting'
local request = require 'request'
local store = require 'store'
local timing = require 'timing'

local me = request.member
local schedule = me.tick and require 'schedule'

local enclosing = {}

-- What is left of a job that failed under a grant must not pass for its repair.
local function is_left_over(parent, nearer)
  for i = 1, parent.state == 'detached' and nearer or 0 do
    local run = history.last_entry_of(request.within[i])
    if run and run.fence == parent.fence and run.outcome ~= 'succeeded' then return true end
  end
  return false
end

function enclosing.find_parent()
  for i, id in ipairs(request.within) do
    local lease = store.lease(id)
    if lease and nesting.admits(lease) then return not is_left_over(lease, i - 1) and lease or nil end
  end
end

local function encloses_caller(run)
  for _, id in ipairs(request.within) do
    if run.id == id then return true end
  end
  return false
end

-- A nested run has no place in the queue, so it asks until its tick is settled.
-- Returns nothing if that is used up.
function enclosing.join(parent)
  local refusal = nesting.join(me, parent)
  if refusal then return refusal end
  local verdict, run = 'due', nil
  if schedule then verdict, run = schedule.judge(me) end
  if run and encloses_caller(run) then -- it is part of the very run that has its tick
    me.tick.at = run.tick.at
  elseif verdict == 'spent' then
    return nil
  elseif verdict == 'starting' then
    return {outcome = 'settling', retry_in = timing.POLL}
  elseif verdict == 'pending' then
    return {outcome = 'busy', holders = {store.lease(run.id)}, holder_count = 1, retry_in = timing.STAGGER}
  end
  store.put(me, schedule and verdict == 'due' and schedule.grant(me) and 'tentative' or 'held')
  return {outcome = 'granted', member = me}
end

return enclosing
