-- For each delivery, the rows whose event id belongs to another user or activity, in the table or among the staged.
WITH offered AS NOT MATERIALIZED (
    SELECT delivery, source, event_id, hash(user_id, activity) AS event FROM staged WHERE event_id IS NOT NULL
),
held AS (
    SELECT source, event_id, hash(user_id, activity) AS event
    FROM events SEMI JOIN offered USING (source, event_id)
    WHERE source IS DISTINCT FROM $replacing
),
shared AS (
    SELECT source, event_id, min(event) AS event FROM offered GROUP BY ALL HAVING min(event) <> max(event)
)
SELECT delivery, count(*) AS conflicts
FROM offered LEFT JOIN held USING (source, event_id) LEFT JOIN shared USING (source, event_id)
WHERE offered.event <> coalesce(held.event, shared.event)
GROUP BY delivery
