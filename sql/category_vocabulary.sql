-- The values of one category column that most users have.
SELECT category, count(*) AS users
FROM (
    SELECT DISTINCT user_id, {column} AS category
    FROM events
    WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until AND {column} IS NOT NULL
)
GROUP BY category
HAVING count(*) >= $min_users
ORDER BY users DESC, category
LIMIT $size
