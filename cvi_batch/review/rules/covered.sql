-- What people ask for, as `asked` -> the photos that each decision covers.
WITH candidates AS (
    SELECT
        asked.number, asked.done, judged.place, judged.day, judged.is_open, closed_by, severity, rank,
        asked.day IS NULL AS is_of_whole_leg,
        -- Whoever decided cannot have seen what came after they looked.
        coalesce(last_run <= as_of, true) AND coalesce(judged.day <= until, true) AS was_seen,
        row_number() OVER (
            PARTITION BY asked.number
            ORDER BY (judged.content = asked.content) IS TRUE DESC, was_seen DESC, judged.day = legs.day DESC, judged.day DESC,
                photo_order(is_graded, rank, severity, judged.p_severe, judged.place)
        ) = 1 AS is_anchor,
        max(closed_by) OVER (PARTITION BY asked.number) AS last_closed_by,
        legs.is_open AS is_leg_open,
        legs.day AS leg_day
    FROM asked JOIN judged USING (leg) JOIN (SELECT leg, is_open, day FROM legs) AS legs USING (leg)
    WHERE coalesce(judged.day = asked.day, true)
),
decided AS (
    SELECT *, coalesce(CASE
        WHEN done THEN is_open AND was_seen
        WHEN NOT done AND NOT is_of_whole_leg THEN NOT is_open
        -- To reopen a leg is to undo its last closing. If that was the upgrade's, only its latest visit comes back.
        WHEN NOT done THEN NOT is_leg_open AND closed_by = last_closed_by AND (closed_by > 0 OR day = leg_day)
    END, false) AS is_changed
    FROM candidates
)
SELECT number, place, CASE WHEN is_changed THEN done END AS done, severity, rank = rank_of('ulcer') AS ulcer, is_anchor
FROM decided WHERE is_changed OR is_anchor ORDER BY number, place
