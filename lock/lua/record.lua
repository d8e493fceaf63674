-- The JSON records of the state hash. One is always decoded and encoded whole,
-- so the fields of a later release pass through (I9).

local record = {}

-- The revision of the rules that this script applies. A member whose `needs`
-- is higher is left to a script that knows them (I9).
local RULES = 1

function record.is_understood(stored) return (stored.needs or 0) <= RULES end

local NUMBER, STRING, TABLE, DIGITS = 'number', 'string', 'table', 'digits'
local TYPES = {
  id = STRING, token = STRING, state = STRING, fence = DIGITS, ticket = DIGITS,
  ttl = NUMBER, deadline = NUMBER, slots = NUMBER, slot = NUMBER, seq = NUMBER, needs = NUMBER,
  period = NUMBER, leases = NUMBER, detached = NUMBER, paused_until = NUMBER,
  entries = NUMBER, called = NUMBER, frozen = NUMBER, newest = TABLE, by = TABLE, failure = TABLE,
  revision = NUMBER, last_success = NUMBER,
  hold = TABLE, last_run = TABLE, schedules = TABLE, tick = TABLE,
}

local function is_sound(fields)
  for name, value in pairs(fields) do
    local wanted = TYPES[name]
    if wanted == DIGITS then
      if type(value) ~= STRING or #value > 17 or not value:find('^%-?%d+$') then return false end
    elseif wanted and (type(value) ~= wanted or wanted == TABLE and not is_sound(value)) then
      return false
    end
  end
  return true
end

-- Checks a record as it is read, so that damage shows in every step alike, and
-- before anything is decided by it.
function record.decode(name, json, ...)
  local is_json, fields = pcall(cjson.decode, json)
  local is_whole = is_json and type(fields) == TABLE and is_sound(fields)
  for i = 1, select('#', ...) do
    is_whole = is_whole and fields[select(i, ...)] ~= nil
  end
  if not is_whole then error('its record "' .. name:sub(1, 64) .. '" is damaged', 2) end
  return fields
end

function record.copy(fields) return cjson.decode(cjson.encode(fields)) end

-- Lua's own conversion keeps 14 digits, which would corrupt microseconds.
function record.digits(number) return string.format('%d', number) end

-- The ID of the lease that nobody renews, under this token.
function record.detached_id(token) return 'acquire:' .. token end

-- Fences are stored as digits. Whatever has none comes first.
function record.fence_of(fields) return fields and tonumber(fields.fence) or 0 end

return record
