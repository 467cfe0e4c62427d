-- The rows in doubt of a range of buckets. `id` is the event id where it names one event.
SELECT
    in_doubt.*,
    CASE WHEN NOT coalesce(reused, false) THEN name END AS id,
    torn.batch IS NOT NULL AS torn
FROM in_doubt
LEFT JOIN shared_ids USING (name)
LEFT JOIN torn USING (bucket, timestamp, content_hash, extra_hash, batch)
WHERE bucket >= $first_bucket AND bucket < $end_bucket
