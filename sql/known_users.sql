-- Which of the wanted users have events, and which of these marks occur in any stored id.
SELECT
    list(user_id) FILTER (user_id IN (SELECT user_id FROM wanted)) AS found,
    string_agg(DISTINCT regexp_replace(user_id, '[^' || $marks || ']', '', 'g'), '') AS marks
FROM (SELECT DISTINCT user_id FROM events)
