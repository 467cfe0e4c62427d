-- In the reverse of the order of export_events.
SELECT *
FROM events
WHERE bucket = $bucket AND user_id = $user
ORDER BY timestamp DESC, position DESC NULLS FIRST, content_hash DESC, source DESC, event_id DESC NULLS FIRST
LIMIT $size
