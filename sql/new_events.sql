-- The staged events that the table does not hold yet. What the source $replacing holds does not count.
-- An event with an id is stored once. Of identical rows without one, as many are kept as any one file has.
WITH held AS NOT MATERIALIZED (
    SELECT * FROM events WHERE source IS DISTINCT FROM $replacing
),
identified AS (
    SELECT DISTINCT ON (source, event_id) staged.* EXCLUDE (delivery)
    FROM staged ANTI JOIN (SELECT source, event_id FROM held WHERE event_id IS NOT NULL) USING (source, event_id)
    WHERE event_id IS NOT NULL
    ORDER BY timestamp, user_id, content_hash, position
),
per_file AS (
    SELECT *, count(*) AS copies FROM staged WHERE event_id IS NULL GROUP BY ALL
),
offered AS (
    SELECT * EXCLUDE (delivery, copies), max(copies) AS copies FROM per_file GROUP BY ALL
),
counted AS (
    SELECT source, user_id, timestamp, content_hash, extra_hash, count(*) AS copies
    FROM held
    WHERE event_id IS NULL AND timestamp BETWEEN make_timestamptz($oldest::BIGINT) AND make_timestamptz($newest::BIGINT)
    GROUP BY ALL
),
unidentified AS (
    SELECT offered.* EXCLUDE (copies), unnest(range(offered.copies - coalesce(counted.copies, 0))) AS copy
    FROM offered LEFT JOIN counted USING (source, user_id, timestamp, content_hash, extra_hash)
)
SELECT *, $batch::BIGINT AS batch
FROM (SELECT * FROM identified UNION ALL BY NAME SELECT * EXCLUDE (copy) FROM unidentified)
WHERE timestamp >= make_timestamptz($oldest::BIGINT)
ORDER BY bucket, user_id, timestamp
