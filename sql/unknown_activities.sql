-- Of the unseen events: how many there are, how many the vocabulary lacks,
-- and the unknown activities with the most users, above the vocabulary's floor.
WITH unknown AS (
    SELECT activity, count(DISTINCT user_id) AS users, count(*) AS events
    FROM unseen_events ANTI JOIN activities USING (activity)
    GROUP BY activity
),
trending AS (
    SELECT activity, users FROM unknown WHERE users >= $min_users ORDER BY users DESC, activity LIMIT 10
)
SELECT
    (SELECT count(*) FROM unseen_events) AS new_events,
    (SELECT coalesce(sum(events), 0)::BIGINT FROM unknown) AS unknown_events,
    (SELECT coalesce(list(trending ORDER BY users DESC, activity), []) FROM trending) AS trending
