-- What is kept of each schedule. Its `book` has the runs of its latest ticks, and
-- for older ones only the `spans` in which every tick is used up. So a call for an
-- old tick that has not run still runs, and the book stays small.

local record = require 'record'
local server = require 'server'
local store = require 'store'
local timing = require 'timing'

local now = server.now

local KEPT_RUNS, KEPT_SPANS = 5, 64
local OUTCOME_RANK = {abandoned = 1, failed = 2, succeeded = 3}

local ticks = {}

local history = store.history
ticks.lease = store.lease

-- For a step that has its own view of the history, and of the leases by ID.
function ticks.read_from(past, leases)
  history, ticks.lease = function() return past end, function(id) return leases[id] end
end

function ticks.books() return history().schedules or {} end

function ticks.latest(book) return book.runs[#book.runs] end

-- A duration has one run, whichever tick is asked for.
function ticks.run_for(tick)
  local book = ticks.books()[tick.schedule]
  for i, run in ipairs(book and book.runs or {}) do
    if not tick.cron or run.tick.name == tick.name then return run, i end
  end
end

-- A span holds the names above its first, up to its second.
function ticks.is_in_a_span(tick)
  local book = tick.cron and ticks.books()[tick.schedule]
  for _, span in ipairs(book and book.spans or {}) do
    if span[1] < tick.name and tick.name <= span[2] then return true end
  end
  return false
end

function ticks.has_failed(run)
  return run.outcome == 'failed' or not run.outcome and not ticks.lease(run.id)
end

-- Whether the run has given its tick back.
function ticks.is_open(run)
  return run.outcome == 'abandoned' or run.tick.retry_failed and ticks.has_failed(run)
end

-- Orders two accounts of a tick. A claim that began no job may be known to only
-- a minority, so no fence lets it replace one that did.
local function rank(run)
  return {run.tick.serial, run.tick.begun and 1 or 0, record.fence_of(run), OUTCOME_RANK[run.outcome] or 0}
end

function ticks.is_later(run, other)
  local ours, theirs = rank(run), rank(other)
  for i = 1, #ours do
    if ours[i] ~= theirs[i] then return ours[i] > theirs[i] end
  end
  return false
end

-- A book is kept for two of these.
local function period_of(book)
  local tick = ticks.latest(book).tick
  return math.max(tick.period, tick.cron and tick.next - tick.at or 0)
end

-- Stores a run in place of any other for its tick, and returns the book.
function ticks.put(run)
  local past, header, id = store.history(), store.header, run.tick.schedule
  local _, place = ticks.run_for(run.tick)
  past.schedules = past.schedules or {}
  local book = past.schedules[id] or {runs = {}}
  past.schedules[id], book.runs[place or #book.runs + 1] = book, run
  table.sort(book.runs, function(a, b) return a.tick.name < b.tick.name end)

  header.period, header.evicts = 0, server.evicts_expiring_keys()
  for name, other in pairs(past.schedules) do
    if other ~= book and ticks.latest(other).tick.at + store.retention(period_of(other)) < now then
      past.schedules[name] = nil
    else
      header.period = math.max(header.period, period_of(other))
    end
  end
  return book
end

-- When there are too many, the oldest ticks that nobody called for count as used up.
local function join_spans(spans)
  table.sort(spans, function(a, b) return a[1] < b[1] end)
  local joined = {}
  for _, span in ipairs(spans) do
    local last = joined[#joined]
    if last and span[1] <= last[2] then last[2] = math.max(last[2], span[2]) else joined[#joined + 1] = span end
  end
  while #joined > KEPT_SPANS do joined[1][2] = table.remove(joined, 2)[2] end
  return joined[1] and joined
end

-- Folds old runs into spans, and forgets what was noted while the clocks were
-- far ahead: it would use up ticks that are yet to come.
function ticks.tidy(book)
  local runs, spans = {}, {}
  for _, span in ipairs(book.spans or {}) do
    if span[1] < now + timing.ZONE_LEAD then spans[#spans + 1] = {span[1], math.min(span[2], now + timing.ZONE_LEAD)} end
  end
  for i = #book.runs, 1, -1 do
    local run = book.runs[i]
    local is_past = run.tick.at < now + timing.ZONE_LEAD or i == 1 and not runs[1] -- a book is never empty
    if is_past and (#runs < KEPT_RUNS or not run.outcome and store.lease(run.id)) then
      table.insert(runs, 1, run)
    elseif is_past and not ticks.is_open(run) then
      spans[#spans + 1] = {run.tick.previous, run.tick.name}
    end
  end
  book.runs, book.spans = runs, join_spans(spans)
end

-- Takes in another server's book.
function ticks.merge(theirs)
  for _, run in ipairs(theirs.runs) do
    local ours = ticks.run_for(run.tick)
    if not ours or ticks.is_later(run, ours) then ticks.put(run) end
  end
  local book = ticks.books()[ticks.latest(theirs).tick.schedule]
  if (theirs.last_success or 0) > (book.last_success or 0) then book.last_success = theirs.last_success end
  book.spans = book.spans or {}
  for _, span in ipairs(theirs.spans or {}) do table.insert(book.spans, span) end
  ticks.tidy(book)
end

-- The same on servers that agree, though their clocks differ.
function ticks.version(book)
  local parts = {}
  for _, run in ipairs(book.runs) do
    for _, number in ipairs(rank(run)) do parts[#parts + 1] = record.digits(number) end
  end
  for _, span in ipairs(book.spans or {}) do parts[#parts + 1] = record.digits(span[1]) .. '-' .. record.digits(span[2]) end
  return redis.sha1hex(table.concat(parts, ' '))
end

return ticks
