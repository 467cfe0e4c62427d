-- The events of one shard's users, as ids, in trail order. Ties in time are broken by the declared order,
-- then by the event's hash, so that no order of rows or files, and no vocabulary, changes a trail.
WITH chosen AS NOT MATERIALIZED (
    FROM events
    WHERE bucket >= $first_bucket AND bucket < $end_bucket AND bucket % $stride = 0
        AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
        AND ($few IS NULL OR bucket IN $few::INTEGER[])  -- lets the scan skip most of each file
        AND ($everyone OR user_id IN (SELECT user_id FROM wanted))
)
SELECT
    e.user_id,
    e.bucket,
    epoch_us(e.timestamp) AS time,
    coalesce(a.id, 0) AS activity,
    coalesce(c1.id, 0) AS category_1,
    coalesce(c2.id, 0) AS category_2,
    coalesce(c3.id, 0) AS category_3,
    coalesce(c4.id, 0) AS category_4,
    (CASE WHEN e.value IS NULL THEN 'NaN' ELSE greatest(least(e.value, 1e30), -1e30) END)::FLOAT AS value
FROM chosen e
LEFT JOIN activities a ON a.activity = e.activity
LEFT JOIN (FROM categories WHERE slot = 1) c1 ON c1.category = e.category
LEFT JOIN (FROM categories WHERE slot = 2) c2 ON c2.category = e.category_2
LEFT JOIN (FROM categories WHERE slot = 3) c3 ON c3.category = e.category_3
LEFT JOIN (FROM categories WHERE slot = 4) c4 ON c4.category = e.category_4
ORDER BY e.bucket, e.user_id, e.timestamp, e.position, e.content_hash, a.id
