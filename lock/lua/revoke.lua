-- revoke: ends someone else's hold. A detached lock goes at once; a running
-- job is told to stop, and keeps others out until it has.
--
-- request  token
-- outcome  revoked

function steps.revoke()
  write_even_if_full()
  recover()
  for _, lease in ipairs(all_leases()) do
    if lease.token == request.token then
      if lease.kind == 'run' then revoke(lease, 'forced') else drop_lease(lease) end
    end
  end
  advance_and_alert()
  return answer('revoked')
end
