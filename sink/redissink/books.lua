-- What both scripts begin with. ARGV[1] is what the books' keys begin with, and
-- ARGV[2] the checkpoint that the caller believes to be stored. The books are:
--
--   state        hash: version, layout, checkpoint, copy (a count of COPYs), and
--                the marks sweep (stale keys remain) and void (copy again)
--   keys         hash: each key of ours -> "COPY TYPE DEADLINE"
--   items:KEY    sorted set: the ids of list KEY's items, in the list's order
local call = redis.call
local books = ARGV[1]
local state, keys = books .. 'state', books .. 'keys'

if (call('HGET', state, 'checkpoint') or '') ~= ARGV[2] then
  return {'moved'}
end
local copy = tonumber(call('HGET', state, 'copy') or 0)
local time = call('TIME')
local now = time[1] * 1000 + time[2] / 1000

local function items(key)
  return books .. 'items:' .. key
end

-- Returns the COPY and the type that the books have for a key, the type that it
-- has in Redis, and whether that key is the one in the books. One that is there
-- after our deadline was made by someone else.
local function look(key, entry)
  local actual = call('TYPE', key).ok
  if not entry then
    return nil, nil, actual, false
  end
  local made, kind, deadline = string.match(entry, '^(%d+) (%a+) (%d+)$')
  deadline = tonumber(deadline)
  return tonumber(made), kind, actual, actual == kind and (deadline == 0 or now <= deadline + 1)
end

local function forget(key, kind, ours)
  if ours then
    call('UNLINK', key)
  end
  if kind == 'list' then
    call('UNLINK', items(key))
  end
  call('HDEL', keys, key)
end

