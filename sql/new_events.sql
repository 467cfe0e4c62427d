-- What an ingest writes: the staged rows that are like no other, and what came of merging the rest.
SELECT *, $batch::BIGINT AS batch
FROM (
    SELECT staged.* EXCLUDE (batch, layout, file_index, file_row_number), deliveries.layout
    FROM staged JOIN deliveries USING (delivery)
    WHERE hash(source, user_id, timestamp) NOT IN (SELECT key FROM contested)
        AND (event_id IS NULL OR hash(source, event_id) NOT IN (SELECT key FROM contested))
    UNION ALL BY NAME
    SELECT * EXCLUDE (batch, file_index, file_row_number) FROM merged
)
WHERE bucket >= $first_bucket AND bucket < $end_bucket
ORDER BY bucket, hash(user_id), timestamp  -- twice as fast as by the text, and keeps each user together too
