-- The record of what has held the lock: an entry for each run and each detached
-- lock that has ended, and beside those the last run and the last success.

local channels = require 'channels'
local record = require 'record'
local server = require 'server'
local store = require 'store'
local timing = require 'timing'

local fence_of = record.fence_of

local history = {}

function history.run_of(lease)
  return {id = lease.id, who = lease.who, fence = lease.fence, started = lease.since}
end

-- When the lease was last renewed. A deadline that was moved to ask its holder says nothing of that.
function history.last_seen(lease) return lease.seen or math.max(lease.since or 0, lease.deadline - lease.ttl) end

-- A holder renews six times in a TTL, and one that polls several times a second.
function history.is_silent(lease)
  local limit = lease.polling and math.min(lease.ttl / 2, 2 * timing.ANSWER) or lease.ttl / 2
  return lease.state ~= 'detached' and (not channels.may_be_alive(lease) or server.now - history.last_seen(lease) > limit)
end

-- The outcome of a lease that has run out.
function history.outcome_at_deadline(lease)
  return lease.state == 'detached' and 'expired' or lease.reason == 'forced' and 'revoked' or 'vanished'
end

-- exit_code is nil unless the holder has said how its job ended.
function history.entry_for(lease, ended, outcome, exit_code)
  local entry = history.run_of(lease)
  entry.ended, entry.outcome, entry.exit_code, entry.by = ended, outcome, exit_code, lease.by
  entry.waited, entry.at, entry.acquired = lease.waited, lease.tick and lease.tick.at, lease.state == 'detached' or nil
  entry.slots = entry.acquired and lease.slot and lease.slots or nil
  entry.seen = not (exit_code or entry.acquired) and history.last_seen(lease) or nil
  return entry
end

-- Runs under one token share its fence. It orders last runs, as history.go does; that
-- also meets entries, among which it prefers an operator's release to a guess.
function history.is_later(run, other)
  if fence_of(run) ~= fence_of(other) then return fence_of(run) > fence_of(other) end
  if run.id ~= other.id then return (run.started or 0) > (other.started or 0) end
  return run.exit_code and not other.exit_code
end

-- A nested run is part of its parent's. One that came in by a token has an entry,
-- but its success is the lock's only if the parent is no run.
function history.record_end(past, lease, entry, is_late)
  local has_started_no_job = lease.state == 'tentative' or lease.gathering
  if has_started_no_job or lease.nested and not lease.by_token then return end
  store.append_entry(past, entry)
  if entry.acquired or is_late or lease.nested and lease.parent ~= record.detached_id(lease.token) then return end
  past.last_run = entry
  if entry.exit_code == 0 then past.last_success = entry.ended end
end

-- The latest entry of the lease with this ID, if there is one. It reads them all.
function history.last_entry_of(id)
  local last
  for _, json in pairs(store.entries()) do
    local is_sound, entry = pcall(record.decode, 'entry', json, 'ended')
    if is_sound and entry.id == id and (not last or entry.ended >= last.ended) then last = entry end
  end
  return last
end

-- Whether the member's own release is on record.
function history.has_released(member)
  local run = store.history().last_run
  return run ~= nil and run.id == member.id and run.exit_code ~= nil
end

function history.has_later_run(member) return fence_of(store.history().last_run) > fence_of(member) end

-- A holder that was given up for vanished has turned out to be running. Its entry
-- stays, and whoever reads the history prefers a later one for the same lease.
function history.unrecord(lease)
  local past = store.history()
  if past.last_run and past.last_run.id == lease.id and not past.last_run.exit_code then past.last_run = nil end
end

return history
