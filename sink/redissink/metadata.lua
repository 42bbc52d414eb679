-- What all scripts begin with. ARGV[1] is what the books' keys begin with, and
-- ARGV[2] the checkpoint that the caller believes to be stored. The books are:
--
--   state        hash: version, layout, checkpoint, copy (numbers the COPY), and
--                the marks sweep (stale keys remain), void (copy again) and
--                listed (keys is not empty)
--   keys         hash: each key of ours -> "COPY TYPE DEADLINE"
--   items:KEY    sorted set: the ids of list KEY's items, in the list's order
local call = redis.call
local books = ARGV[1]
local state, keys = books .. 'state', books .. 'keys'

if (call('HGET', state, 'checkpoint') or '') ~= ARGV[2] then
  return {'moved'}
end
if call('HEXISTS', state, 'listed') == 1 and call('EXISTS', keys) == 0 then
  call('HSET', state, 'void', 1)
  call('HDEL', state, 'listed')
  return {'altered', keys}
end
local copy = tonumber(call('HGET', state, 'copy') or 0)
local time = call('TIME')
local now = time[1] * 1000 + time[2] / 1000

local function items(key)
  return books .. 'items:' .. key
end

-- Returns the COPY and the type that the books have for a key, the type that it
-- has in Redis, whether that key is the one in the books, and its deadline. One
-- that is there after our deadline was made by someone else.
local function look(key, entry)
  local actual = call('TYPE', key).ok
  if not entry then
    return nil, nil, actual, false
  end
  local made, kind, deadline = string.match(entry, '^(%d+) (%a+) (%d+)$')
  deadline = tonumber(deadline)
  return tonumber(made), kind, actual, actual == kind and (deadline == 0 or now <= deadline + 1), deadline
end

-- Says whether a key in the books is still there, and a list as long as its ids.
local function intact(key, kind, ours)
  return ours and (kind ~= 'list' or call('LLEN', key) == call('ZCARD', items(key)))
end

-- Notes whether the books list any key, so that the loss of that list shows.
local function note_listed()
  if call('EXISTS', keys) == 0 then
    call('HDEL', state, 'listed')
  elseif call('HEXISTS', state, 'listed') == 0 then
    call('HSET', state, 'listed', 1)
  end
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

