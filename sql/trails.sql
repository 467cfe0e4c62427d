-- The events of one shard's users, as ids, in trail order. Ties in time are broken by the declared order,
-- then by the event's hash, so that no order of rows or files, and no vocabulary, changes a trail.
WITH chosen AS NOT MATERIALIZED (
    FROM {view}
    WHERE bucket >= $first_bucket AND bucket < $end_bucket AND bucket % $stride = 0
        AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
        AND ($few IS NULL OR bucket IN $few::INTEGER[])  -- lets the scan skip most of each file
        AND ($everyone OR user_id IN (SELECT user_id FROM wanted))
)
SELECT e.user_id, e.bucket, epoch_us(e.timestamp) AS time, coalesce(a.id, 0) AS activity {columns}
FROM chosen e
LEFT JOIN activities a ON a.activity = e.activity {joins}
ORDER BY e.bucket, e.user_id, e.timestamp, e.position, e.content_hash, a.id {last_ties}
