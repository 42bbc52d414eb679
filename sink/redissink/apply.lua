-- Stores one batch and its checkpoint. This file comes after metadata.lua and
-- containers.lua, and arguments.go builds its arguments.
--
-- Redis does not roll a script back if it fails. So the script first checks the entire
-- batch, and only then writes.
--
-- From ARGV[10] on come the updates, one for each key and type. An update is the key, its
-- type, its deadline, the number of deletes, the number of puts, the fields to delete, and
-- a field and a value for each put. Updates that only delete come before all others.

local checkpoint = ARGV[3]
local version = ARGV[4]
local layout = ARGV[5]
local begins_copy = ARGV[6] == '1'
local ends_copy = ARGV[7] == '1'
local packed = ARGV[9] == '1'
local first_update_argument = 10

if begins_copy and current_copy == 0 then
  -- The state may have been lost while the registry was not. The new number must differ
  -- from that of every earlier COPY, so it comes from the clock.
  current_copy = math.floor(now)
elseif begins_copy then
  current_copy = current_copy + 1
end

-- Step 1: decode the arguments.

-- Returns the original arguments of the updates, if they were too many for one command
-- and so were packed. In a pack, each is preceded by its length in four bytes.
local function unpack_arguments()
  local unpacked = {}
  local count = 0
  for i = first_update_argument, #ARGV do
    local pack = ARGV[i]
    local offset = 1
    while offset <= #pack do
      local length = struct.unpack('>I4', pack, offset)
      local start = offset + 4
      offset = start + length
      count = count + 1
      unpacked[count] = string.sub(pack, start, offset - 1)
    end
  end
  return unpacked
end

-- The updates are in args, from the index next_index on.
local args = ARGV
local next_index = first_update_argument
if packed then
  args = unpack_arguments()
  next_index = 1
end

-- Returns the update that begins at args[index]. It refers to its deletes and its puts by
-- their indexes in args. The puts end before stop, where the next update begins.
local function read_update(index)
  local first_delete = index + 5
  local first_put = first_delete + args[index + 3]
  local stop = first_put + 2 * args[index + 4]
  return {
    key = args[index],
    type = args[index + 1],
    deadline = args[index + 2],
    first_delete = first_delete,
    first_put = first_put,
    stop = stop,
  }
end

local function has_puts(update)
  return update.stop > update.first_put
end

-- Step 2: check each update against what Redis holds.

-- Reports whether an update that only deletes would leave nothing of its key.
local function empties_key(update)
  if update.type == 'string' then
    return true
  end
  local container = containers[update.type]
  local remaining = container.size(update.key)
  for i = update.first_delete, update.first_put - 1 do
    if container.contains(update.key, args[i]) then
      remaining = remaining - 1
    end
  end
  return remaining == 0
end

local updates = {}
local delete_only_updates = {} -- by key
while next_index <= #args do
  local update = read_update(next_index)
  next_index = update.stop

  local key = update.key
  local writes = has_puts(update)
  local copy, registered_type, actual_type, ours = inspect(key, call('HGET', registry, key))
  local is_current = copy == current_copy

  if writes and actual_type ~= 'none' and not ours then
    return {'foreign_key', key}
  end
  -- A missing string does no harm here, because the update replaces all of it. But an
  -- update of a container relies on the fields that it does not mention.
  if is_current and registered_type ~= 'string' and not is_intact(key, registered_type, ours) then
    return refuse_lost_key(key)
  end
  -- A key may change its type only if this batch deletes all rows of the old type.
  if writes and is_current and ours and registered_type ~= update.type then
    local deletion = delete_only_updates[key]
    if not (deletion and empties_key(deletion)) then
      return {'type_conflict', key, registered_type, update.type}
    end
  end

  update.registered_type = registered_type
  update.ours = ours
  -- If the key is absent, is from an earlier COPY or has another type, the update starts
  -- from an empty key. It then has nothing to do unless it has puts.
  update.starts_empty = not (is_current and registered_type == update.type)
  if writes then
    updates[#updates + 1] = update
  elseif not update.starts_empty then
    updates[#updates + 1] = update
    delete_only_updates[key] = update
  end
end

-- Step 3: write.

local function write_string(update)
  local key = update.key
  if not has_puts(update) then
    remove_key(key, 'string', update.ours)
    return
  end

  call('HSET', registry, key, current_copy .. ' string ' .. update.deadline)
  local value = args[update.first_put + 1]
  if update.deadline == '0' then
    call('SET', key, value)
  else
    call('SET', key, value, 'PXAT', update.deadline)
  end
end

local function write_container(update)
  local key = update.key
  local container = containers[update.type]
  if update.starts_empty then
    call('HSET', registry, key, current_copy .. ' ' .. update.type .. ' 0')
  end

  for i = update.first_delete, update.first_put - 1 do
    container.delete(key, args[i])
  end
  for i = update.first_put, update.stop - 1, 2 do
    container.put(key, args[i], args[i + 1])
  end

  -- Redis deletes a container that has become empty.
  if not has_puts(update) and call('EXISTS', key) == 0 then
    call('HDEL', registry, key)
  end
end

-- A Redis that is full or read-only refuses this first write, and so nothing changes. If
-- a later write fails, for example for lack of a permission, the void flag stays set, and
-- the sink starts a new COPY.
call('HSET', state, 'void', 1, 'version', version, 'copy', current_copy)

for _, update in ipairs(updates) do
  if update.starts_empty and update.registered_type then
    remove_key(update.key, update.registered_type, update.ours)
  end
  if update.type == 'string' then
    write_string(update)
  else
    write_container(update)
  end
end

call('HSET', state, 'checkpoint', checkpoint, 'layout', layout)
if ends_copy then
  call('HSET', state, 'sweep', 1)
elseif begins_copy then
  -- A sweep that was still pending would now remove keys that this COPY has yet to replace.
  call('HDEL', state, 'sweep')
end
update_listed_flag()
call('HDEL', state, 'void')
return {'ok'}
