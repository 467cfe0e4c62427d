-- Each user who was seen before the cut-off, and whether they did what the task names within its window.
-- An empty pattern matches everything.
SELECT
    user_id,
    bool_or(
        epoch_us(timestamp) >= $cutoff
        AND ($activity = '' OR regexp_full_match(activity, $activity))
        AND ($source = '' OR regexp_full_match(source, $source))
        AND ($category = '' OR coalesce(greatest(UNPACK(regexp_full_match(COLUMNS('^category'), $category))), false))
    ) AS label
FROM events
WHERE epoch_us(timestamp) < $window_end
GROUP BY user_id
HAVING epoch_us(min(timestamp)) < $cutoff
