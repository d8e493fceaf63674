-- forget: deletes all records of a lock that nobody holds or waits for.
--
-- outcome  forgotten, unused, busy, settling

local admit = require 'admit'
local inventory = require 'inventory'
local recover = require 'recover'
local store = require 'store'
local update = require 'update'

local function forget()
  local header = store.header
  if header.unaccounted and not header.paused_until then recover.account_for_subscribers() end
  local head = admit.advance()
  if header.leases > 0 or store.is_foreign or head and head.state == 'queued' then return {outcome = 'busy'} end
  if head or header.paused_until then return {outcome = 'settling'} end -- a holder may yet come back (I5)
  return {outcome = 'forgotten'}
end

return function()
  store.go_on_if_full()
  store.load()
  if store.is_unused() then return {outcome = 'unused'} end
  local reply = update(forget)
  if reply.outcome == 'forgotten' then inventory.erase() end
  return reply
end
