-- cancel: takes waiters out of the queue. Each keeps a record, which tells it why
-- whenever it next asks. A holder that waits for another key counts as a waiter.
--
-- request  waiter (an id; absent for all), by
-- outcome  cancelled

local admit = require 'admit'
local channels = require 'channels'
local inventory = require 'inventory'
local request = require 'request'
local server = require 'server'
local store = require 'store'
local timing = require 'timing'
local update = require 'update'

local now = server.now

-- So that a repeated request gives the same answer.
local function is_ours(by) return by.host == request.by.host and by.pid == request.by.pid end

local function cancel()
  local waiters = {}
  for _, member in ipairs(inventory.members()) do
    local is_named = (request.waiter or member.id) == member.id
    if member.state == 'cancelled' and member.deadline + timing.HISTORY < now then
      store.drop(member)
    elseif is_named and (member.state == 'queued' or member.state == 'cancelled' and is_ours(member.by)) then
      if member.deadline > now and channels.may_be_alive(member) then waiters[#waiters + 1] = member end
      member.by = request.by
      store.put(member, 'cancelled')
      channels.tell(member)
    elseif is_named and member.gathering and member.state == 'held' then
      waiters[#waiters + 1] = member
      require('ending').revoke(member, 'forced', request.by)
    end
  end
  if not request.waiter then store.header.cancelled, store.history().cancelled_by = now, request.by end
  admit.advance()
  return {outcome = 'cancelled', waiters = waiters[1] and waiters}
end

return function()
  store.go_on_if_full()
  store.load()
  -- A subscriber may be a waiter that Redis has forgotten.
  if store.is_unused() and (channels.count_subscribers() or 0) == 0 then return {outcome = 'cancelled'} end
  return update(cancel)
end
