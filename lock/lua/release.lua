-- release: ends the caller's lease or place, and hands the lock on.
--
-- request  member, exit_code (absent if no job started), undo
-- outcome  released

-- A repeated or late release must not overwrite its successor's record.
local function is_latest_run(member)
  return not state.last_run or tonumber(state.last_run.fence) <= tonumber(member.fence)
end

function steps.release()
  write_even_if_full()
  recover()
  local me = request.member
  local lease = lease_of(me.id)
  if lease then
    drop_lease(lease)
  else
    drop_place(me.id)
    if me.fence and is_exclusive(me) and not me.guest and adopt_key(me) then leases_changed = true end
  end

  if not request.exit_code then
    give_period_back(me)
  elseif lease or is_latest_run(me) then
    commit(me)
    record_end(me, now, request.exit_code)
  end

  -- Two losers of a vote would wake each other for ever.
  if not request.undo then advance_and_alert() end
  return answer('released')
end
