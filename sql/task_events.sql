-- The events that a task names. An empty pattern matches everything.
FROM events
WHERE ($activity = '' OR regexp_full_match(activity, $activity))
    AND ($source = '' OR regexp_full_match(source, $source))
    AND ($category = '' OR coalesce(greatest(UNPACK(regexp_full_match(COLUMNS('^category'), $category))), false))
