-- One step of removing the keys of earlier COPYs, from the HSCAN cursor ARGV[3].
local page = call('HSCAN', keys, ARGV[3], 'COUNT', 1000)
local entries, current = page[2], copy .. ' '
for i = 1, #entries, 2 do
  if string.sub(entries[i + 1], 1, #current) ~= current then
    local _, kind, _, ours = look(entries[i], entries[i + 1])
    forget(entries[i], kind, ours)
  end
end
note_listed()
if page[1] == '0' then
  call('HDEL', state, 'sweep')
end
return {'ok', page[1]}
