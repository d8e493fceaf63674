-- Runs the step that the request names. Each one is safe to repeat, and
-- documents what it reads and answers. docs/protocol.md has the states, and
-- the invariants that comments cite as I1 to I10.
--
-- KEYS  the lock, its state, its leases, its queue, its backup, and one that is never used (docs/storage.md)
-- ARGV  a request, as JSON; then perhaps what head.lua has tried first

local replication = require('head').replication
local request = require 'request'
local server = require 'server'

-- A replica can be writable, and never refuses a script that only reads (I4).
if replication.role == 'slave' then error('READONLY this server is a replica, not the primary', 0) end

local step = require('steps.' .. request.step)
return server.sign(step())
