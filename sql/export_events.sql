SELECT * EXCLUDE (bucket, content_hash, extra_hash, batch, layout, file_index, file_row_number)
FROM events
WHERE bucket >= $first_bucket AND bucket < $end_bucket
ORDER BY bucket, user_id, timestamp, position, content_hash, source, event_id, extra_hash
