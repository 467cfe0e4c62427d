SELECT timestamp, activity, source, category, value
FROM events
WHERE bucket = $bucket AND user_id = $user
ORDER BY timestamp DESC, position DESC, content_hash DESC
LIMIT $size
