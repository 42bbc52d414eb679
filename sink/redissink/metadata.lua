-- Every script of the Redis target begins with this file. It defines the target's
-- metadata, and checks that the caller is up to date.
--
--   ARGV[1]  the prefix of the metadata keys, PREFIXssdbjet:FEED:
--   ARGV[2]  the checkpoint that the caller expects to be stored
--
-- These are the metadata keys. Their names and contents are a stored format.
--
--   state      A hash with these fields:
--                version     the version of this format
--                layout      the URL options with which the data was written
--                checkpoint  the checkpoint of the last batch
--                copy        the number of the current COPY
--                sweep       set while keys of earlier COPYs may remain
--                void        set if the data is incomplete, so that a COPY must follow
--                listed      set while the registry is not empty
--   keys       The registry: a hash from each key that the target wrote to
--              "COPY TYPE DEADLINE". COPY is the number of the COPY that was current
--              when the key was created. DEADLINE is in Unix milliseconds, or 0.
--   items:KEY  A sorted set of the ids of list KEY's items. All scores are 0, so the
--              ids sort in the list's order, and an id's rank is its item's index.
--
-- A script returns {'ok', ...}, or one of the refusals that errors.go lists.

local call = redis.call
local metadata_prefix = ARGV[1]
local expected_checkpoint = ARGV[2]
local state = metadata_prefix .. 'state'
local registry = metadata_prefix .. 'keys'

-- Records that a new COPY is needed, and returns the refusal for a lost key.
local function refuse_lost_key(key)
  call('HSET', state, 'void', 1)
  return {'key_lost', key}
end

if (call('HGET', state, 'checkpoint') or '') ~= expected_checkpoint then
  return {'checkpoint_moved'}
end
if call('HEXISTS', state, 'listed') == 1 and call('EXISTS', registry) == 0 then
  local refusal = refuse_lost_key(registry)
  call('HDEL', state, 'listed')
  return refusal
end

local current_copy = tonumber(call('HGET', state, 'copy') or 0)
local time = call('TIME')
local now = time[1] * 1000 + time[2] / 1000 -- Unix milliseconds

-- Returns the key of the sorted set that holds the ids of a list's items.
local function item_ids_key(key)
  return metadata_prefix .. 'items:' .. key
end

-- Compares a key in Redis with its entry in the registry, which is false if it has none.
-- It returns, in this order:
--
--   copy             the COPY in the entry, or nil
--   registered_type  the type in the entry, or nil
--   actual_type      the type that the key has in Redis, or 'none'
--   ours             whether the key in Redis is the one that the target wrote
--   deadline         the deadline in the entry, or nil
--
-- A key that still exists after its registered deadline is not ours. Ours has expired,
-- and another client has created one with the same name.
local function inspect(key, entry)
  local actual_type = call('TYPE', key).ok
  if not entry then
    return nil, nil, actual_type, false, nil
  end

  local copy, registered_type, deadline = string.match(entry, '^(%d+) (%a+) (%d+)$')
  deadline = tonumber(deadline)
  local ours = actual_type == registered_type and (deadline == 0 or now <= deadline + 1)
  return tonumber(copy), registered_type, actual_type, ours, deadline
end

-- Reports whether a registered key is still there. A list must also have exactly one
-- item for each of its ids.
local function is_intact(key, registered_type, ours)
  if not ours then
    return false
  end
  return registered_type ~= 'list' or call('LLEN', key) == call('ZCARD', item_ids_key(key))
end

-- Records in the state whether the registry has any entry. Redis deletes an empty hash,
-- so without this flag a registry that was evicted would look like an empty one.
local function update_listed_flag()
  if call('EXISTS', registry) == 0 then
    call('HDEL', state, 'listed')
  elseif call('HEXISTS', state, 'listed') == 0 then
    call('HSET', state, 'listed', 1)
  end
end

-- Removes a key from the metadata, and from Redis too unless it is another client's.
local function remove_key(key, registered_type, ours)
  if ours then
    call('UNLINK', key)
  end
  if registered_type == 'list' then
    call('UNLINK', item_ids_key(key))
  end
  call('HDEL', registry, key)
end

