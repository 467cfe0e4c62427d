-- The activities that most of the probe's users did.
SELECT activity
FROM events
WHERE bucket < $end_bucket AND bucket % $stride = 0 AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
GROUP BY activity
ORDER BY count(DISTINCT user_id) DESC, activity
LIMIT $size
