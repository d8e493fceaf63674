-- renew: extends a lease, or reclaims one that the server has forgotten.
--
-- request  member (as granted), epoch (of the last confirmation), reconnected,
--          has_majority, detach (ms, or -1 for ever), wants_ledger
-- outcome  held (with a stamp, if head.lua can repeat it), lost, forced, taken, unheard

local admit = require 'admit'
local channels = require 'channels'
local head = require 'head'
local key = require 'key'
local request = require 'request'
local server = require 'server'
local store = require 'store'
local update = require 'update'

local me, now = request.member, server.now

local function extend(lease)
  if request.has_majority and lease.reason == 'lost' then lease.reason, lease.orphaned = nil, nil end
  lease.hold_on_failure, lease.seen = me.hold_on_failure, nil -- a grant that nobody confirms has started no job
  if lease.gathering and not me.gathering then
    lease.gathering, lease.since, lease.waited = nil, now, (lease.waited or 0) + now - lease.since
  end
  lease.fence, lease.tick = me.fence, me.tick -- a quorum's highest
  lease.seq, lease.polling, lease.deadline = me.seq, me.polling, me.deadline
  store.put(lease, lease.reason and 'revoked' or 'held')
end

-- The first renewal of a tick's grant claims the tick, if it is still to be had.
local function is_too_late(lease)
  return lease.state == 'tentative' and me.tick and me.tick.serial and not require('schedule').claim(lease, me)
end

local function renew()
  local lease = store.member(me.id)
  if lease and not (store.is_lease(lease) and lease.token == me.token) then -- a place, or a vote that lost
    store.drop(lease)
    lease = nil
  end

  local refusal
  if lease and store.is_foreign then
    refusal = 'taken'
  elseif lease and is_too_late(lease) then
    store.drop(lease)
    refusal = 'lost'
  elseif lease then
    extend(lease)
  else
    lease, refusal = me, require('reclaim')(me)
  end
  if not refusal then
    admit.commit(lease)
    if request.detach and not lease.reason then require('detached').copy_of(lease, request.detach) end
  end
  admit.advance()
  return {outcome = refusal or lease.reason or 'held', reclaimed = lease == me or nil, by = lease.by, orphaned = lease.orphaned}
end

-- No stamp would show a new epoch on a server that has no replication ID.
local function may_be_repeated(reply)
  return reply.outcome == 'held' and not (reply.reclaimed or reply.unheard or request.wants_ledger or request.detach)
    and store.format == store.FORMAT and (head.replication.id or not server.epoch)
end

return function()
  store.go_on_if_full()
  store.load()
  me.deadline = now + me.ttl
  local reply = update(renew)
  reply.ledger = request.wants_ledger and store.format == store.FORMAT and require('ledger').export() or nil
  reply.unheard = not channels.may_be_alive(me) or nil
  reply.stamp = may_be_repeated(reply) and head.stamp(me.id, key.value) or nil
  return reply
end
