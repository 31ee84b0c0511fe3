-- Returns {key, value} pairs, greatest key first.
-- KEYS: a table's hash of values and its sorted set of keys. ARGV: from, before, limit.
local entries = {}
for index, key in ipairs(redis.call('ZREVRANGEBYLEX', KEYS[2], '(' .. ARGV[2], '[' .. ARGV[1], 'LIMIT', 0, ARGV[3])) do
  entries[index] = { key, redis.call('HGET', KEYS[1], key) }
end
return entries
