-- Who gets the lock: one rule, applied to the queue from its head.

local POLL_MS = 50

local function free_slot(member)
  for slot = 0, member.slots - 1 do
    if is_slot_free(slot) then return slot end
  end
end

-- The admission rule, for exclusive, shared and slotted locks alike.
local function has_room_for(member)
  if is_foreign then return false end
  if state.leases == 0 then return true end
  if is_exclusive(member) or value_for(member) ~= state.value then return false end
  return member.shared or free_slot(member) ~= nil
end

local function answer(outcome, fields)
  local reply = fields or {}
  reply.outcome, reply.now, reply.epoch, reply.replicas = outcome, now, epoch, replicas
  reply.cluster = request.step == 'acquire' and info('cluster'):find('cluster_enabled:1', 1, true) ~= nil
  return reply
end

-- The lease keeps the deadline of the place: a waiter that is frozen when its
-- turn comes then costs no more than it would have in the queue.
local function grant(waiter)
  drop_place(waiter.id)
  waiter.kind, waiter.since, waiter.ticket, waiter.wakes = 'run', now, nil, nil
  waiter.fence = successor(state.fence)
  waiter.slot = waiter.slots > 1 and free_slot(waiter) or waiter.slot
  waiter.anchor = waiter.period and next_anchor(waiter.period)
  waiter.is_vote = waiter.quorum -- the winner of a majority commits when it renews
  put_lease(waiter)
  if not waiter.is_vote then commit(waiter) end
end

-- The waiter knows the rest of its lease, and is in a hurry.
local function announce_grant(lease)
  local news = {look = lease.look, kind = lease.kind, since = lease.since, fence = lease.fence, slot = lease.slot, anchor = lease.anchor}
  tell(lease, cjson.encode(answer('granted', {member = news})))
end

-- Grants the lock to as many waiters as fit, in order. Returns the first one
-- that has to go on waiting.
local function advance(caller_id)
  local passed_over = 0
  while true do
    local id = redis.call('ZRANGE', queue_key, passed_over, passed_over)[1]
    if not id then return nil end
    local waiter = place_of(id)
    if not waiter or waiter.deadline <= now then
      drop_place(id)
    elseif not is_listening(waiter) then
      if waiter.stranger then drop_place(id) else passed_over = passed_over + 1 end
    elseif waiter.stranger or state.paused_until then
      return waiter
    elseif not may_be_due(waiter) then
      drop_place(id)
      tell(waiter)
    elseif not (is_due(waiter) and has_room_for(waiter)) or (waiter.quorum and id ~= caller_id) then
      return waiter
    else
      grant(waiter)
      if id ~= caller_id then announce_grant(waiter) end
    end
  end
end

-- How long until something may change that nobody will announce.
local function quiet_time()
  if state.paused_until then return math.min(state.paused_until - now, RECONNECT_PAUSE_MS) end
  if state.leases == 0 or is_foreign then return POLL_MS end
  return lease_end(0) - now + 1
end

-- Waking a waiter costs the next job CPU time, so the head is left asleep if
-- it will look in time anyway.
local function advance_and_alert(caller_id)
  local head = advance(caller_id)
  if head and not head.stranger and head.id ~= caller_id then
    local must_claim = head.quorum and not state.paused_until and has_room_for(head)
    if must_claim or head.wakes > now + quiet_time() + POLL_MS then
      head.wakes = now
      put_place(head)
      tell(head)
    end
  end
  return head
end
