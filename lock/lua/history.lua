-- What has run: the once-per-period rule, and the record of the last run.

-- An anchor that far ahead comes from a longer period or a clock that jumped.
local function anchor_for(period)
  if state.anchor and state.anchor <= now + period then return state.anchor end
end

local function is_due(member)
  local anchor = member.period and anchor_for(member.period)
  return not anchor or now >= anchor + member.period / 2
end

local function next_anchor(period)
  local anchor = anchor_for(period)
  return anchor and math.max(anchor + period, now) or now
end

local function run_of(lease)
  return {id = lease.id, who = lease.who, fence = lease.fence, started = lease.since}
end

-- Makes a grant's fence and period count. Every renewal repeats it, which
-- spreads them over a quorum and restores them after a loss.
local function commit(lease)
  if tonumber(lease.fence) > (tonumber(state.fence) or 0) then state.fence = lease.fence end
  if lease.anchor and lease.anchor > (anchor_for(lease.period) or 0) then
    state.period_run = run_of(lease)
    state.period_run.previous_anchor = state.anchor
    state.anchor, state.period = lease.anchor, lease.period
  end
end

local function has_period(member)
  return state.period_run ~= nil and state.period_run.id == member.id
end

-- This period's run, if its holder has hung up without releasing. It has most
-- likely crashed, though only the end of its lease will prove that.
local function silent_run()
  local lease = state.period_run and lease_of(state.period_run.id)
  if lease and not is_listening(lease) then return lease end
end

-- A retry must not be skipped on account of a run that is about to count as failed.
local function may_be_due(member)
  if is_due(member) then return true end
  local run = silent_run()
  return run ~= nil and run.retry_failed == true
end

local function give_period_back(member)
  if has_period(member) then
    state.anchor, state.period_run = state.period_run.previous_anchor, nil
  end
end

local function is_own_run(lease)
  return lease.kind == 'run' and not lease.guest and not lease.is_vote
end

-- exit_code is nil if the holder vanished.
local function record_end(lease, ended, exit_code)
  if not is_own_run(lease) then return end
  state.last_run = run_of(lease)
  state.last_run.ended, state.last_run.exit_code = ended, exit_code
  if exit_code == 0 then
    state.last_success = ended
  elseif lease.retry_failed then
    give_period_back(lease)
  end
  if has_period(lease) then state.period_run.failed = exit_code ~= 0 end
end

local function last_run_fence()
  return state.last_run and tonumber(state.last_run.fence) or 0
end

local function next_due(period)
  return state.anchor and state.anchor + math.ceil(period / 2)
end
