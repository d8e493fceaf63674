-- release: ends the caller's lease or place, and hands the lock on.
--
-- request  member, exit_code (absent if no job started), undo
-- outcome  released, outdated

function steps.release()
  write_even_if_full()
  recover()
  local me = request.member
  if is_outdated(me) then return answer('outdated') end

  local lease = lease_of(me.id)
  if lease then
    drop_lease(lease)
  else
    drop_place(me.id)
    if me.fence and is_exclusive(me) and not me.guest and adopt_key(me) then leases_changed = true end
  end

  if not request.exit_code then
    give_period_back(me)
  elseif lease or last_run_fence() <= tonumber(me.fence) then -- spare a successor's record
    commit(me)
    record_end(me, now, request.exit_code)
  end

  -- Two losers of a vote would wake each other for ever.
  if not request.undo then advance_and_alert() end
  return answer('released')
end
