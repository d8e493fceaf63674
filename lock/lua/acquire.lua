-- acquire: takes the lock, or takes or refreshes a place in its queue.
--
-- request  member, wait, refresh (ms), within (ids of enclosing leases), must_join
-- outcome  granted, busy, settling, not_due, mismatch, ended, unheard, outdated

-- Each place further back looks this much later, so that a long queue stays
-- quiet and yet moves when its head dies.
local STAGGER_MS = 250

local function enclosing_lease()
  for _, id in ipairs(request.within or {}) do
    local lease = lease_of(id)
    if lease and not lease.revoked then return lease end
  end
end

-- A guest shares its host's grant, on a lease of its own.
local function join(me, host)
  if not (request.must_join or is_exclusive(host) or value_for(host) == value_for(me)) then
    return answer('mismatch', {holders = {host}})
  end
  me.token, me.fence, me.slot, me.slots, me.shared = host.token, host.fence, host.slot, host.slots, host.shared
  me.kind, me.guest, me.since, me.period = 'run', true, now, nil
  drop_place(me.id)
  put_lease(me)
  return answer('granted', {member = me})
end

local function describe_wait(me, head)
  local is_first = head.id == me.id
  local place = redis.call('ZRANK', queue_key, me.id) + 1
  local look = (head.stranger or me.deaf) and math.min(POLL_MS, quiet_time()) or quiet_time()
  if not is_first and not head.stranger then
    look = math.max(look, (place - 1) * (me.deaf and POLL_MS or STAGGER_MS))
  end
  local holder = all_leases(0)[1]
  local is_settling = (holder and holder.is_vote) or ((state.paused_until or head.stranger) and has_room_for(me))
  return answer(is_settling and 'settling' or 'busy', {
    holders = holder and {holder},
    holder_count = state.leases,
    foreign = is_foreign or nil,
    place = is_first and 1 or place,
    ticket = me.ticket,
    look_in = math.min(look, request.refresh),
  })
end

-- Everyone goes through the queue, if only for the length of this script, so
-- nobody can jump it.
local function queue_up(me)
  local previous = place_of(me.id)
  if previous and not previous.stranger then
    me.ticket, me.since = previous.ticket, previous.since
  else
    local holder = not me.ticket and state.leases > 0 and all_leases(0)[1]
    if holder and holder.slots ~= me.slots then return answer('mismatch', {holders = {holder}}) end
    state.ticket = successor(state.ticket)
    me.ticket, me.since = me.ticket or state.ticket, now
  end

  -- Servers of a quorum cannot agree on an order, so there it is whoever asks.
  put_place(me, me.quorum and '0')
  local head = advance_and_alert(me.id)

  local lease = lease_of(me.id)
  if lease then return answer('granted', {member = lease}) end
  if not place_of(me.id) then return end -- a waiter further ahead took the period

  local reply = describe_wait(me, head)
  me.wakes = now + reply.look_in
  if request.wait then put_place(me) else drop_place(me.id) end
  return reply
end

function steps.acquire()
  -- A replica or a full server refuses this write. That is an outage, not "busy".
  redis.call('HSETNX', state_key, 'format', FORMAT)
  recover()
  local me = request.member
  me.deadline = now + me.ttl
  if is_outdated(me) then return answer('outdated') end

  -- This also keeps a request that arrives after its sender has gone from taking the lock.
  if not is_listening(me) then return answer('unheard') end

  local lease = lease_of(me.id)
  if lease and not lease.revoked then -- the reply, or the hand-over, never arrived
    lease.deadline, lease.look = me.deadline, me.look
    put_lease(lease)
    return answer('granted', {member = lease})
  end
  -- Any earlier grant to this caller has ended, and started no job.
  if lease then drop_lease(lease) end
  give_period_back(me)

  local host = enclosing_lease()
  if host then return join(me, host) end
  if request.must_join then return answer('ended') end

  local reply = may_be_due(me) and queue_up(me)
  if reply then return reply end
  drop_place(me.id)
  advance_and_alert()
  return answer('not_due', {
    run = state.period_run,
    failed = state.period_run and state.period_run.failed or silent_run() ~= nil,
    next_due = next_due(me.period),
  })
end
