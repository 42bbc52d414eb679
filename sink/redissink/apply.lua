-- Stores one batch. After the arguments named here come groups, each: key, type,
-- deadline, count of deletes, count of puts, the deleted fields, and the fields
-- and values put. Redis undoes nothing, so all is checked before any is written.
local checkpoint, version, layout = ARGV[3], ARGV[4], ARGV[5]
local reset, synced = ARGV[6] == '1', ARGV[7] == '1'
local marker = ARGV[8] -- a value that no list holds
local packed = ARGV[9] == '1'
if reset and copy == 0 then
  -- The state may have been lost while the list of keys was not, so the number
  -- must not be one that an earlier COPY had.
  copy = math.floor(now)
elseif reset then
  copy = copy + 1
end

-- The groups are in args, from the index at on. If they are packed, each argument
-- holds many, each with its length before it.
local args, at = ARGV, 10
if packed then
  args, at = {}, 1
  local count = 0
  for i = 10, #ARGV do
    local pack, offset = ARGV[i], 1
    while offset <= #pack do
      local first = offset + 4
      offset = first + struct.unpack('>I4', pack, offset)
      count = count + 1
      args[count] = string.sub(pack, first, offset - 1)
    end
  end
end

local function size(key, kind)
  if kind == 'hash' then
    return call('HLEN', key)
  end
  return call('ZCARD', kind == 'list' and items(key) or key)
end

-- Says whether a group that only deletes leaves nothing of its key.
local function empties(g)
  if g.kind == 'string' then
    return true
  end
  local left = size(g.key, g.kind)
  for i = g.deletes, g.puts - 1 do
    if g.kind == 'hash' then
      left = left - call('HEXISTS', g.key, args[i])
    elseif call('ZSCORE', g.kind == 'list' and items(g.key) or g.key, args[i]) then
      left = left - 1
    end
  end
  return left == 0
end

local groups, deleting = {}, {}
while at <= #args do
  local key, kind = args[at], args[at + 1]
  local g = {key = key, kind = kind, deadline = args[at + 2], deletes = at + 5}
  g.puts = g.deletes + args[at + 3]
  at = g.puts + 2 * args[at + 4]
  g.stop = at
  local writes = g.stop > g.puts

  local made, held, actual, ours = look(key, call('HGET', keys, key))
  local current = made == copy
  if writes and actual ~= 'none' and not ours then
    return {'foreign', key}
  end
  if current and held ~= 'string' and not intact(key, held, ours) then
    call('HSET', state, 'void', 1)
    return {'altered', key}
  end
  if writes and current and ours and held ~= kind and not (deleting[key] and empties(deleting[key])) then
    return {'clash', key, held, kind}
  end
  g.held, g.ours, g.fresh = held, ours, not (current and held == kind)
  if writes or not g.fresh then
    groups[#groups + 1] = g
    if not writes then
      deleting[key] = g
    end
  end
end

local function put_item(key, id, value)
  local ids = items(key)
  local added = call('ZADD', ids, 0, id) == 1
  local rank = call('ZRANK', ids, id)
  if not added then
    call('LSET', key, rank, value)
  elseif rank == call('LLEN', key) then
    call('RPUSH', key, value)
  elseif rank == 0 then
    call('LPUSH', key, value)
  else
    -- LINSERT finds its place by value.
    local following = call('LINDEX', key, rank)
    call('LSET', key, rank, marker)
    call('LINSERT', key, 'AFTER', marker, following)
    call('LSET', key, rank, value)
  end
end

local function delete_item(key, id)
  local ids = items(key)
  local rank = call('ZRANK', ids, id)
  if not rank then
    return
  end
  call('ZREM', ids, id)
  if rank == 0 then
    call('LPOP', key)
  else
    call('LSET', key, rank, marker)
    call('LREM', key, -1, marker)
  end
end

local function write(g)
  local key, kind = g.key, g.kind
  if g.fresh and g.held then
    forget(key, g.held, g.ours)
  end
  if kind == 'string' then
    if g.stop == g.puts then
      return forget(key, kind, g.ours)
    end
    call('HSET', keys, key, copy .. ' string ' .. g.deadline)
    if g.deadline == '0' then
      return call('SET', key, args[g.puts + 1])
    end
    return call('SET', key, args[g.puts + 1], 'PXAT', g.deadline)
  end
  if g.fresh then
    call('HSET', keys, key, copy .. ' ' .. kind .. ' 0')
  end
  for i = g.deletes, g.puts - 1 do
    if kind == 'list' then
      delete_item(key, args[i])
    else
      call(kind == 'hash' and 'HDEL' or 'ZREM', key, args[i])
    end
  end
  for i = g.puts, g.stop - 1, 2 do
    if kind == 'hash' then
      call('HSET', key, args[i], args[i + 1])
    elseif kind == 'zset' then
      call('ZADD', key, args[i + 1], args[i])
    else
      put_item(key, args[i], args[i + 1])
    end
  end
  if g.stop == g.puts and call('EXISTS', key) == 0 then
    call('HDEL', keys, key)
  end
end

-- A full or read-only Redis refuses this first write. Should a later one fail,
-- as for want of a right, the mark stays and the next batch opens a COPY.
call('HSET', state, 'void', 1, 'version', version, 'copy', copy)
for _, g in ipairs(groups) do
  write(g)
end
call('HSET', state, 'checkpoint', checkpoint, 'layout', layout)
if synced then
  call('HSET', state, 'sweep', 1)
elseif reset then
  call('HDEL', state, 'sweep')
end
note_listed()
call('HDEL', state, 'void')
return {'ok'}
