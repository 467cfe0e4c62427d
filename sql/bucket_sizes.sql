-- How many events each user-hash bucket holds, for cutting the users into shards that fit in memory.
-- For chosen users it is an upper bound: all the events of their buckets, which one narrow column gives.
SELECT bucket, count(*) AS events
FROM events
WHERE bucket % $stride = 0
    AND (NOT $everyone OR (epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until))
    AND ($few IS NULL OR bucket IN $few::INTEGER[])
GROUP BY bucket
HAVING $everyone OR bucket IN (SELECT bucket FROM wanted)
ORDER BY bucket
