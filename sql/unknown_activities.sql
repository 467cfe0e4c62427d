-- Of the events that the last run could not see: how many there are, how many the vocabulary lacks,
-- and the unknown activities with the most users, above the vocabulary's floor.
WITH fresh AS NOT MATERIALIZED (
    SELECT user_id, activity FROM events WHERE batch > $last_batch AND epoch_us(timestamp) < $until
    UNION ALL
    SELECT user_id, activity FROM events
    WHERE batch <= $last_batch AND epoch_us(timestamp) >= $last_as_of AND epoch_us(timestamp) < $until
),
unknown AS (
    SELECT activity, count(DISTINCT user_id) AS users, count(*) AS events
    FROM fresh ANTI JOIN activities USING (activity)
    GROUP BY activity
),
trending AS (
    SELECT activity, users FROM unknown WHERE users >= $min_users ORDER BY users DESC, activity LIMIT 10
)
SELECT
    (SELECT count(*) FROM fresh) AS new_events,
    (SELECT coalesce(sum(events), 0)::BIGINT FROM unknown) AS unknown_events,
    (SELECT coalesce(list(trending ORDER BY users DESC, activity), []) FROM trending) AS trending
