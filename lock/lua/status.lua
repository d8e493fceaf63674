-- status: describes the lock and writes nothing.
--
-- outcome  status

local function live_waiters()
  local waiters = {}
  for _, id in ipairs(redis.call('ZRANGE', queue_key, 0, -1)) do
    local waiter = place_of(id)
    if waiter and not waiter.stranger and waiter.deadline > now and is_listening(waiter) then
      waiters[#waiters + 1] = waiter
    end
  end
  return waiters
end

function steps.status()
  if replication:find('role:slave', 1, true) then
    error('this server is a replica, and its view may be stale', 0)
  end
  load()
  local holders = {}
  for _, lease in ipairs(all_leases()) do
    if lease.deadline <= now then
      record_end(lease, lease.deadline)
    elseif key_value == state.value or (lease.kind == 'run' and is_listening(lease)) then
      holders[#holders + 1] = lease
    end
  end
  local waiters = live_waiters()
  return answer('status', {
    holders = holders[1] and holders, -- cjson would write an empty list as {}
    waiters = waiters[1] and waiters,
    foreign = is_foreign or nil,
    foreign_ttl = is_foreign and redis.call('PTTL', lock_key) or nil,
    run = state.last_run,
    last_success = state.last_success,
    next_due = next_due(state.period),
  })
end
