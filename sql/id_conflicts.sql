-- For each delivery, the rows that may be corrections of a time, and may be other events under the same id.
SELECT delivery, count(*) AS conflicts
FROM in_doubt JOIN shared_ids USING (name)
WHERE export >= 0 AND unclear AND NOT reused
GROUP BY delivery
