-- The staged events that the table does not hold yet. What the source $replacing holds does not count.
-- An event with an id is stored once. Of identical rows without one, as many are kept as any one file has.
WITH offered AS NOT MATERIALIZED (
    SELECT *, CASE WHEN event_id IS NULL THEN hash(user_id, timestamp, content_hash) ELSE hash(event_id) END AS likeness
    FROM staged
    WHERE timestamp >= make_timestamptz($oldest::BIGINT)
),
held AS NOT MATERIALIZED (
    SELECT *, CASE WHEN event_id IS NULL THEN hash(user_id, timestamp, content_hash) ELSE hash(event_id) END AS likeness
    FROM events
    WHERE source IS DISTINCT FROM $replacing
        AND ($any_ids OR timestamp BETWEEN make_timestamptz($oldest::BIGINT) AND make_timestamptz($newest::BIGINT))
),
-- Most rows are like no other, which one narrow column shows. Only the rest are compared in full.
alike AS MATERIALIZED (
    SELECT likeness
    FROM (SELECT likeness FROM offered UNION ALL SELECT likeness FROM held SEMI JOIN offered USING (likeness))
    GROUP BY likeness
    HAVING count(*) > 1
),
in_doubt AS NOT MATERIALIZED (
    SELECT * FROM offered SEMI JOIN alike USING (likeness)
),
rivals AS MATERIALIZED (
    SELECT source, event_id, user_id, timestamp, content_hash, extra_hash, count(*) AS copies
    FROM held SEMI JOIN alike USING (likeness)
    GROUP BY ALL
),
identified AS (
    SELECT DISTINCT ON (source, event_id) in_doubt.* EXCLUDE (delivery)
    FROM in_doubt ANTI JOIN rivals USING (source, event_id)
    WHERE event_id IS NOT NULL
    ORDER BY timestamp, user_id, content_hash, extra_hash
),
most_in_a_file AS (
    SELECT * EXCLUDE (delivery, copies), max(copies) AS copies
    FROM (SELECT *, count(*) AS copies FROM in_doubt WHERE event_id IS NULL GROUP BY ALL)
    GROUP BY ALL
),
unidentified AS (
    SELECT f.* EXCLUDE (copies), unnest(range(f.copies - coalesce(r.copies, 0))) AS copy
    FROM most_in_a_file f
    LEFT JOIN (FROM rivals WHERE event_id IS NULL) r USING (source, user_id, timestamp, content_hash, extra_hash)
)
SELECT * EXCLUDE (likeness), $batch::BIGINT AS batch
FROM (
    SELECT offered.* EXCLUDE (delivery) FROM offered ANTI JOIN alike USING (likeness)
    UNION ALL BY NAME SELECT * FROM identified
    UNION ALL BY NAME SELECT * EXCLUDE (copy) FROM unidentified
)
ORDER BY bucket, user_id, timestamp
