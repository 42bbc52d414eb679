-- Removes the keys that the COPY which has just ended did not bring. Those are the keys
-- whose registry entry names an earlier COPY. This file comes after metadata.lua.
--
-- One run handles one page of the registry, from the HSCAN cursor in ARGV[3]. It returns
-- {'ok', the next cursor}.

local page = call('HSCAN', registry, ARGV[3], 'COUNT', 1000)
local next_cursor = page[1]
local entries = page[2] -- key, entry, key, entry, ...

local current_entry_prefix = current_copy .. ' '
for i = 1, #entries, 2 do
  local key = entries[i]
  local entry = entries[i + 1]
  if string.sub(entry, 1, #current_entry_prefix) ~= current_entry_prefix then
    local _, registered_type, _, ours = inspect(key, entry)
    remove_key(key, registered_type, ours)
  end
end

update_listed_flag()
if next_cursor == '0' then
  call('HDEL', state, 'sweep')
end
return {'ok', next_cursor}
