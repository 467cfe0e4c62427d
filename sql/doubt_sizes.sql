SELECT bucket, count(*) AS events FROM in_doubt GROUP BY bucket ORDER BY bucket
