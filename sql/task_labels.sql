-- Each user who was seen before the cut-off, and what they did of the task's events within its window.
SELECT user_id, events IS NOT NULL AS "any", coalesce(events, 0)::DOUBLE AS count, coalesce(total, 0) AS value
FROM (SELECT DISTINCT user_id FROM events WHERE epoch_us(timestamp) < $cutoff)
LEFT JOIN (
    SELECT user_id, count(*) AS events, sum(try_cast(value AS DECIMAL(30, 6)))::DOUBLE AS total
    FROM task_events
    WHERE epoch_us(timestamp) >= $cutoff AND epoch_us(timestamp) < $window_end
    GROUP BY user_id
) USING (user_id)
