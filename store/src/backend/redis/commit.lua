-- Commits one batch, and returns 1, or 0 if something is not as expected.
-- KEYS: the batch's receipt, then each cell's hash of values and sorted set of keys.
-- ARGV: lineage, number of expected cells, channel, hints, whether it needs room, then each cell's key and value.
-- Empty means none.
local receipt, lineage, expected, channel, hints = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local needs_room = ARGV[5] == '1'

local function cell(index)
  return KEYS[2 * index], KEYS[2 * index + 1], ARGV[2 * index + 4], ARGV[2 * index + 5]
end

-- The batch was sent before, and the reply got lost.
if redis.call('EXISTS', receipt) == 1 then
  return 1
end
if lineage ~= '' and not string.find(redis.call('INFO', 'replication'), 'master_replid:' .. lineage, 1, true) then
  return 0
end
for index = 1, expected do
  local values, _, key, value = cell(index)
  if (redis.call('HGET', values, key) or '') ~= value then
    return 0
  end
end

-- A full server refuses a script whole if its first write takes memory, and otherwise lets all of it run.
if not needs_room then
  redis.call('DEL', receipt)
end
redis.call('SET', receipt, '', 'EX', 30)
for index = expected + 1, (#KEYS - 1) / 2 do
  local values, keys, key, value = cell(index)
  if value == '' then
    redis.call('HDEL', values, key)
    redis.call('ZREM', keys, key)
  else
    redis.call('HSET', values, key, value)
    redis.call('ZADD', keys, 0, key)
  end
end
if hints ~= '' then
  redis.call('PUBLISH', channel, hints)
end
return 1
