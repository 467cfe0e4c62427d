-- Parsed rows, with the hashes that the events table keeps. The hashes are part of the stored format:
-- they use MD5 because DuckDB's own hash() may change between versions.
SELECT
    * EXCLUDE (timestamp, extra),
    make_timestamptz(timestamp) AS timestamp,
    $source::VARCHAR AS source,
    $delivery::INTEGER AS delivery,
    (md5_number_lower(user_id) % 65536)::INTEGER AS bucket,
    (md5_number_lower(concat(
        timestamp, chr(31), activity, chr(31), category, chr(31), category_2, chr(31), category_3, chr(31),
        category_4, chr(31), value
    )) >> 33)::INTEGER AS content_hash,
    CASE WHEN extra IS NULL THEN 0 ELSE (md5_number_lower($key || extra) >> 33)::INTEGER END AS extra_hash
FROM parsed
WHERE NOT $anyone_forgotten OR sha256($key || user_id) NOT IN (SELECT hash FROM forgotten)
