-- The same for the values of the category columns, which are numbered from 1 as slots.
WITH seen AS (
    SELECT DISTINCT user_id, category, category_2, category_3, category_4
    FROM events
    WHERE epoch_us(timestamp) >= $since AND epoch_us(timestamp) < $until
        AND coalesce(category, category_2, category_3, category_4) IS NOT NULL
),
slots AS (
    SELECT user_id, unnest([1, 2, 3, 4]) AS slot, unnest([category, category_2, category_3, category_4]) AS category
    FROM seen
)
SELECT slot, category, count(DISTINCT user_id) AS users
FROM slots
WHERE category IS NOT NULL
GROUP BY ALL
HAVING count(DISTINCT user_id) >= $min_users
ORDER BY users DESC, slot, category
LIMIT $size
