-- Returns {key, value} pairs, greatest key first.
-- KEYS: a table's hash of values and its sorted set of keys. ARGV: from, before, limit.
local entries = {}
for _, key in ipairs(redis.call('ZREVRANGEBYLEX', KEYS[2], '(' .. ARGV[2], '[' .. ARGV[1], 'LIMIT', 0, ARGV[3])) do
  -- A server that evicts may have dropped the hash and kept the set.
  local value = redis.call('HGET', KEYS[1], key)
  if value then
    entries[#entries + 1] = { key, value }
  end
end
return entries
