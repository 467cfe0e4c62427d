-- The columns of export_events, in the reverse of its order.
SELECT user_id, timestamp, activity, source, category, category_2, category_3, category_4, value, event_id, position
FROM events
WHERE bucket = $bucket AND user_id = $user
ORDER BY timestamp DESC, position DESC NULLS FIRST, content_hash DESC, source DESC, event_id DESC NULLS FIRST
LIMIT $size
