-- A nested run shares its parent's grant, on a lease of its own.

local mode = require 'mode'
local request = require 'request'
local server = require 'server'

local nesting = {}

-- Whether the lease is one whose grant the caller may share, given that the caller has named it.
function nesting.admits(lease) return not lease.reason and (request.token or lease.token) == lease.token end

local function covers(parent, me)
  if me.slot and parent.slots > 1 and me.slots > 1 and me.slot ~= parent.slot then return false end
  local takes_any = request.must_join or request.token and me.drains
  return takes_any or mode.is_exclusive(parent) or mode.key_value(parent) == mode.key_value(me)
end

-- Turns the caller into a member of the parent's grant. Returns a refusal if it
-- asks for more than the parent has.
function nesting.join(me, parent)
  if not covers(parent, me) then return {outcome = 'mismatch', holders = {parent}} end
  me.token, me.fence, me.slot, me.slots, me.shared = parent.token, parent.fence, parent.slot, parent.slots, parent.shared
  me.compat = parent.compat or me.compat
  me.nested, me.parent, me.drains, me.since, me.ticket = true, parent.id, parent.drains, server.now, nil
end

return nesting
