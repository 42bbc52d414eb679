-- One step of checking that Redis still has every key of the present COPY, from
-- the HSCAN cursor ARGV[3]. It finds keys that were evicted or deleted.
local page = call('HSCAN', keys, ARGV[3], 'COUNT', 1000)
local entries = page[2]
for i = 1, #entries, 2 do
  local key = entries[i]
  local made, kind, _, ours, deadline = look(key, entries[i + 1])
  -- Time goes on while a script runs, so a key that is nearly due proves nothing.
  local due = deadline > 0 and deadline < now + 1000
  if made == copy and not due and not intact(key, kind, ours) then
    call('HSET', state, 'void', 1)
    return {'altered', key}
  end
end
return {'ok', page[1]}
