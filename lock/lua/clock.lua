-- The server's time, in milliseconds and in microseconds. It is read even before the head.

local clock = {now = 0, now_us = 0}

-- Where TIME is refused, a far expiry less the time left until then tells it too.
-- A companion key is lent for that, and left as it was.
local function time_by_expiry()
  local FAR, name = 9e12, KEYS[5] or KEYS[1]
  if not name:find(':redlock-run:', 1, true) then return 0 end -- extend_key needs no time for the lock's own key

  -- Out of memory, Redis judges a script by its first write; see store.fail_if_full.
  local left, made = redis.call('PTTL', name), redis.pcall('SET', name, '', 'NX')
  if made and made.err then
    clock.refusal = made.err
    redis.call('PERSIST', name)
    redis.call('SET', name, '', 'NX')
  end
  redis.call('PEXPIREAT', name, string.format('%d', FAR))
  local now = FAR - redis.call('PTTL', name)
  if left >= 0 then
    redis.call('PEXPIREAT', name, string.format('%d', now + left))
  elseif left == -1 then
    redis.call('PERSIST', name)
  else
    redis.call('DEL', name)
  end
  return now
end

local time = redis.pcall('TIME')
clock.now_us = time.err and time_by_expiry() * 1000 or time[1] * 1e6 + time[2]
clock.now = math.floor(clock.now_us / 1000)

return clock
