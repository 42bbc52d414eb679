-- Checks that Redis still has the keys of the current COPY, in order to find keys that
-- were evicted or deleted. This file comes after metadata.lua.
--
-- One run checks one page of the registry, from the HSCAN cursor in ARGV[3]. It returns
-- {'ok', the next cursor}.

local page = call('HSCAN', registry, ARGV[3], 'COUNT', 1000)
local next_cursor = page[1]
local entries = page[2] -- key, entry, key, entry, ...

-- Time passes while the script runs. So a key whose deadline is less than this many
-- milliseconds away may be missing only because it has expired.
local expiry_margin = 1000

for i = 1, #entries, 2 do
  local key = entries[i]
  local copy, registered_type, _, ours, deadline = inspect(key, entries[i + 1])
  local may_have_expired = deadline > 0 and deadline < now + expiry_margin
  if copy == current_copy and not may_have_expired and not is_intact(key, registered_type, ours) then
    return refuse_lost_key(key)
  end
end
return {'ok', next_cursor}
