-- The activities, or the categories, that most of the probe's users have.
SELECT {column}
FROM events
WHERE bucket < $end_bucket AND bucket % $stride = 0 AND epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
    AND {column} IS NOT NULL
GROUP BY {column}
ORDER BY count(DISTINCT user_id) DESC, {column}
LIMIT $size
