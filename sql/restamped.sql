-- The exports that repeat earlier events with other values in an unmapped column, such as the time of the export:
-- more than ten rows, and nine in ten of those in their period, differ from an earlier row only in such columns.
WITH firsts AS (
    SELECT
        export,
        timestamp,
        min(export) OVER (PARTITION BY moment, content_hash) AS first_alike,
        min(export) OVER (PARTITION BY moment, content_hash, extra_hash) AS first_equal
    FROM in_doubt
    WHERE event_id IS NULL
),
twins AS (
    SELECT export, count(*) AS twins, min(timestamp) AS oldest, max(timestamp) AS newest
    FROM firsts
    WHERE first_alike < export AND first_equal = export
    GROUP BY export
    HAVING count(*) > 10
)
SELECT export
FROM staged JOIN deliveries USING (delivery) JOIN twins USING (export)
WHERE timestamp BETWEEN oldest AND newest AND NOT is_partition
GROUP BY export, twins
HAVING twins > 0.9 * count(*)
