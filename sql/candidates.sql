-- The staged rows, and the stored rows that could be the same events. What the source $replacing holds does not count.
-- Stored rows are export -1. A `moment` is a hash of whose event it is and when; a `name`, of its id.
SELECT *, hash(source, user_id, timestamp) AS moment, CASE WHEN event_id IS NOT NULL THEN hash(source, event_id) END AS name
FROM (
    SELECT staged.* EXCLUDE (file_index, file_row_number), export FROM staged JOIN deliveries USING (delivery)
    UNION ALL BY NAME
    SELECT *, -1 AS export
    FROM events
    WHERE source IS DISTINCT FROM $replacing
        AND (epoch_us(timestamp) BETWEEN $oldest AND $newest OR ($any_ids AND event_id IS NOT NULL) OR (len($torn) > 0 AND batch IN $torn))
)
