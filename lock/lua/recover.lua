-- Brings the stored state up to date before a step relies on it: leases end,
-- and Redis may have forgotten things (docs/guarantees.md).

local RESTART_PAUSE_MS = 2000
local RECONNECT_PAUSE_MS = 500
local BEFORE_EVERYONE = '-1'

-- INFO may be refused; then nothing is known.
local function info(section)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

local replication = info('replication')
local _, replicas = replication:gsub(',state=online', '')

-- A restart and a failover both change it.
local epoch = replication:match('master_replid:(%x+)')

-- Admits nobody before the given time, so that holders can come back first.
local function pause_until(moment)
  state.paused_until = math.max(state.paused_until or 0, moment)
end

-- A subscriber with no record may be running a job. It bars the queue until
-- it says what it is, hangs up, or has outlived any lease that it could have.
local function roll_call()
  for _, member in ipairs(subscribers()) do
    local is_caller = request.member and request.member.id == member.id
    if not (is_caller or lease_of(member.id) or place_of(member.id)) then
      member.stranger, member.deadline = true, now + member.ttl
      put_place(member, BEFORE_EVERYONE)
      tell(member)
    end
  end
end

local function start_afresh()
  redis.call('DEL', leases_key, queue_key)
  local uptime = tonumber(info('server'):match('uptime_in_seconds:(%d+)'))
  pause_until(uptime and (time[1] - uptime) * 1000 + RESTART_PAUSE_MS or now)
  -- A restart or a holder that cannot be seen may still be there.
  if not (uptime and are_channels_allowed()) then pause_until(now + RECONNECT_PAUSE_MS) end
end

-- The latest renewals may be missing, so each recent run gets a whole lease.
local function reindex_leases()
  state.leases = 0
  for _, field in ipairs(redis.call('HKEYS', state_key)) do
    if field:sub(1, 6) == 'lease:' then
      local lease = read_record(field)
      lease.deadline = tonumber(redis.call('ZSCORE', leases_key, lease.id)) or lease.deadline
      if lease.kind == 'run' and lease.deadline + lease.ttl > now then
        lease.deadline = now + lease.ttl
      end
      put_lease(lease)
      state.leases = state.leases + 1
    end
  end
end

local function expire_leases()
  local ended = redis.call('ZCOUNT', leases_key, '-inf', digits(now))
  if ended == 0 then return end
  for _, lease in ipairs(all_leases(ended - 1)) do
    drop_lease(lease)
    record_end(lease, lease.deadline)
  end
end

-- A revoked lease keeps others out until its holder has stopped its job.
local function revoke(lease, reason)
  if lease.revoked == reason or lease.revoked == 'forced' then return end
  lease.revoked = reason
  put_lease(lease)
  tell(lease)
end

-- The lock's key was deleted, evicted or overwritten under its holders.
local function evict_holders(is_new_server)
  for _, lease in ipairs(all_leases()) do
    if lease.kind ~= 'run' then
      drop_lease(lease)
    elseif not is_new_server then -- there, the key may only have missed a renewal
      if is_listening(lease) then
        revoke(lease, 'lost')
      else
        drop_lease(lease)
        record_end(lease, now)
        pause_until(now + RECONNECT_PAUSE_MS)
      end
    end
  end
end

local function recover()
  if not load() then start_afresh() end

  local is_new_server = epoch and state.epoch and epoch ~= state.epoch
  state.epoch = epoch or state.epoch
  if is_new_server then pause_until(now + RESTART_PAUSE_MS) end
  if is_new_server or redis.call('ZCARD', leases_key) ~= state.leases then reindex_leases() end

  expire_leases()
  if state.leases > 0 and key_value ~= state.value then evict_holders(is_new_server) end

  if state.paused_until and state.paused_until <= now then
    state.paused_until = nil
    roll_call()
  end
end
