-- How many events each user-hash bucket holds, for cutting the users into shards that fit in memory.
SELECT bucket, count(*) AS events
FROM events
WHERE bucket % $stride = 0 AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
    AND ($everyone OR bucket IN (SELECT bucket FROM wanted))
    AND ($everyone OR user_id IN (SELECT user_id FROM wanted))
GROUP BY bucket
ORDER BY bucket
