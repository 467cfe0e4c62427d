-- The stored events of one source, for a sample of the users.
SELECT *, epoch_us(timestamp) // 86400000000 AS day
FROM events
WHERE source = $source AND bucket < $end_bucket AND epoch_us(timestamp) <= $newest
