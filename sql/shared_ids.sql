-- The event ids that rows of different users, times or activities share, and whether each is `reused` for different
-- events. If it is not, its rows are versions of one: a retry within a minute, or a later delivery that corrects the
-- time or the activity. Where a tenth of a source's ids are reused, none of its shared ids is trusted.
-- Where a tenth moved to another time, that is no longer a few corrections: a day apart it is reuse, and else unclear.
WITH in_export AS (
    SELECT
        source,
        name,
        min(user_id) AS least_user,
        max(user_id) AS greatest_user,
        min(activity) AS least_activity,
        max(activity) AS greatest_activity,
        epoch_us(min(timestamp)) AS oldest,
        epoch_us(max(timestamp)) AS newest,
        count(DISTINCT timestamp) AS times
    FROM in_doubt
    SEMI JOIN (SELECT name FROM in_doubt GROUP BY name HAVING min(hash(moment, activity)) <> max(hash(moment, activity))) USING (name)
    GROUP BY source, name, export
),
shared AS (
    SELECT
        source,
        name,
        min(least_user) <> max(greatest_user)
            OR bool_or(least_activity <> greatest_activity OR newest - oldest > 60e6 OR times > 3)
            OR count(DISTINCT oldest) > 3
            OR (min(least_activity) <> max(greatest_activity) AND min(oldest) <> max(newest)) AS reused,
        max(oldest) - min(oldest) AS moved_by
    FROM in_export
    GROUP BY source, name
),
sources AS (
    SELECT source, count(*) FILTER (reused) AS reused_ids, count(*) FILTER (moved_by > 0) AS moved_ids FROM shared GROUP BY source
),
sizes AS (
    SELECT source, count(DISTINCT name) AS ids, count(DISTINCT name) FILTER (export >= 0) AS staged_ids
    FROM candidates SEMI JOIN sources USING (source)
    GROUP BY source
)
SELECT
    name,
    reused OR reused_ids > staged_ids / 10 OR (moved_ids > ids / 10 AND moved_by >= 86400e6) AS reused,
    moved_ids > ids / 10 AND moved_by > 0 AS unclear
FROM shared JOIN sources USING (source) JOIN sizes USING (source)
