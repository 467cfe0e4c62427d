-- The known words of each of the numbered `texts`.
SELECT row, id
FROM (SELECT row, unnest(regexp_extract_all(lower(text), $word)[:$most]) AS word FROM texts) JOIN words USING (word)
ORDER BY row, id
