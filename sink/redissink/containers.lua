-- This file is the part of the apply script that differs between the types of container.
-- It comes after metadata.lua and before apply.lua.
--
-- The table containers has an entry for each type, under its name in Redis. An entry has
-- these functions, in which a field is a hash's field, a member, or a list item's id:
--
--   size(key)                the number of fields
--   contains(key, field)     whether the field exists
--   put(key, field, value)   adds the field, or replaces its value
--   delete(key, field)       removes the field, if it exists
--
-- A command that is new here must be added to requiredPermissions in errors.go.

local containers = {}

containers.hash = {
  size = function(key) return call('HLEN', key) end,
  contains = function(key, field) return call('HEXISTS', key, field) == 1 end,
  put = function(key, field, value) call('HSET', key, field, value) end,
  delete = function(key, field) call('HDEL', key, field) end,
}

containers.zset = {
  size = function(key) return call('ZCARD', key) end,
  contains = function(key, member) return call('ZSCORE', key, member) ~= false end,
  put = function(key, member, score) call('ZADD', key, score, member) end,
  delete = function(key, member) call('ZREM', key, member) end,
}

-- The feed names a queue's items by id, and the sorted set of ids turns an id into an
-- index. But LINSERT and LREM find an item by its value, which need not be unique. So the
-- item at that index is first replaced by this placeholder, which no list holds.
local placeholder = ARGV[8]

local function put_item(key, id, value)
  local ids = item_ids_key(key)
  local is_new = call('ZADD', ids, 0, id) == 1
  local index = call('ZRANK', ids, id)
  if not is_new then
    call('LSET', key, index, value)
  elseif index == call('LLEN', key) then
    call('RPUSH', key, value)
  elseif index == 0 then
    call('LPUSH', key, value)
  else
    local displaced = call('LINDEX', key, index)
    call('LSET', key, index, placeholder)
    call('LINSERT', key, 'AFTER', placeholder, displaced)
    call('LSET', key, index, value)
  end
end

local function delete_item(key, id)
  local ids = item_ids_key(key)
  local index = call('ZRANK', ids, id)
  if not index then
    return
  end

  call('ZREM', ids, id)
  if index == 0 then
    call('LPOP', key)
  else
    call('LSET', key, index, placeholder)
    call('LREM', key, -1, placeholder)
  end
end

containers.list = {
  size = function(key) return call('ZCARD', item_ids_key(key)) end,
  contains = function(key, id) return call('ZSCORE', item_ids_key(key), id) ~= false end,
  put = put_item,
  delete = delete_item,
}

