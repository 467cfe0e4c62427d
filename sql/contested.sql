-- Moments and ids that a staged row shares with a row that it may repeat. Most rows share neither, and are simply new.
WITH keys AS NOT MATERIALIZED (
    SELECT moment AS key, export, false AS is_id FROM candidates WHERE $compare_moments
    UNION ALL
    SELECT name, export, true FROM candidates WHERE $any_ids AND name IS NOT NULL
)
SELECT key
FROM (FROM keys WHERE export >= 0 UNION ALL FROM keys SEMI JOIN (FROM keys WHERE export >= 0) USING (key) WHERE export < 0)
GROUP BY key
HAVING min(export) <> max(export) OR (bool_or(is_id) AND count(*) > 1)
UNION
SELECT moment FROM candidates SEMI JOIN torn USING (bucket, timestamp, content_hash, extra_hash, batch)
