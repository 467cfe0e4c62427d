SELECT user_id, timestamp, activity, source, category, category_2, category_3, category_4, value, event_id, position
FROM events
WHERE bucket >= $first_bucket AND bucket < $end_bucket
ORDER BY bucket, user_id, timestamp, position, content_hash, source, event_id
