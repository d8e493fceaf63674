-- renew: extends a lease, and restores one that the server has forgotten.
--
-- request  member (as granted), epoch (of the last confirmation), reconnected,
--          retake, detach (ms, or -1 for ever)
-- outcome  held, lost, forced, taken, unheard, outdated

local function rivals_of(me)
  local agrees = value_for(me) == state.value
  if agrees and (not me.slot or is_slot_free(me.slot)) then return {} end
  local rivals = {}
  for _, lease in ipairs(all_leases()) do
    if not agrees or (lease.slot == me.slot and lease.token ~= me.token) then
      rivals[#rivals + 1] = lease
    end
  end
  return rivals
end

-- Without INFO, a broken connection is the only sign of a restart.
local function is_new_server()
  if epoch then return request.epoch ~= nil and request.epoch ~= epoch end
  return request.reconnected
end

-- A renewal that arrives after its sender's release must not bring the lease back.
local function is_still_running(me)
  if not me.deaf and is_listening(me) then return true end
  return (me.deaf or is_new_server()) and last_run_fence() < tonumber(me.fence)
end

-- Returns the member as a lease, or nil and why not.
local function restore(me, is_vouched_for)
  local may_reclaim = request.retake or is_new_server()
  local rivals = rivals_of(me)
  for _, rival in ipairs(rivals) do
    -- A lower fence is a holder of the past, brought back by an old snapshot.
    if not may_reclaim or tonumber(rival.fence) > tonumber(me.fence) then return nil, 'taken' end
  end
  if not (is_vouched_for or is_still_running(me)) then return nil, me.deaf and 'lost' or 'unheard' end
  for _, rival in ipairs(rivals) do
    drop_lease(rival)
    tell(rival)
  end

  local is_overtaken = is_exclusive(me) and (tonumber(state.fence) or 0) > tonumber(me.fence)
  if not (is_vouched_for or request.retake or (may_reclaim and not is_overtaken)) then
    me.revoked = 'lost'
  end
  return me
end

local function detach(lease)
  local id = 'acquire:' .. lease.token
  local detached = lease_of(id) or cjson.decode(cjson.encode(lease))
  detached.id, detached.kind, detached.guest, detached.deaf = id, 'acquire', nil, true
  detached.who.message = lease.who.message or detached.who.message
  detached.deadline = request.detach < 0 and FOREVER or now + request.detach
  put_lease(detached)
end

local function extend(me)
  local is_vouched_for = adopt_key(me)
  if is_foreign then return 'taken' end

  local lease = lease_of(me.id)
  if lease and lease.token ~= me.token then -- this server was outvoted
    drop_lease(lease)
    lease = nil
  end
  if not lease then
    local refusal
    lease, refusal = restore(me, is_vouched_for)
    if not lease then return refusal end
  end
  if request.retake and lease.revoked == 'lost' then lease.revoked = nil end

  lease.fence, lease.anchor, lease.is_vote = me.fence, me.anchor, nil
  lease.look, lease.deaf, lease.deadline = me.look, me.deaf, now + me.ttl
  put_lease(lease)
  commit(lease)
  if request.detach and not lease.revoked then detach(lease) end
  return lease.revoked or 'held'
end

function steps.renew()
  write_even_if_full()
  recover()
  if is_outdated(request.member) then return answer('outdated') end
  drop_place(request.member.id)
  local outcome = extend(request.member)
  advance_and_alert()
  return answer(outcome, {unheard = not is_listening(request.member) or nil})
end
