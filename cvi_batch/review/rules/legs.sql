-- photos and marks -> visits -> legs, for the legs that are `stale`.
DELETE FROM visits WHERE leg IN (FROM stale);
DELETE FROM legs WHERE leg IN (FROM stale);

INSERT INTO visits
WITH by_day AS (
    -- The worst graded photo decides. A person's grade can make a visit more urgent, and never less.
    SELECT
        leg, day,
        arg_min(place, photo_order(is_graded, rank, severity, p_severe, place)) AS place,
        least(coalesce(min(rank) FILTER (is_graded), min(rank)), min(given_rank)) AS rank,
        max(severity) AS severity,
        bool_or(rank = rank_of('ulcer')) AS is_ulcer,
        min(label) AS label,
        count(*) AS photos,
        max(p_severe) AS p_severe,
        bool_or(is_graded) AS is_graded,
        bool_or(is_graded OR given_rank IS NOT NULL) AS is_usable,
        bool_or(is_open) AS is_open,
        bool_or(is_raised) AS is_raised,
        bool_or(taken IS NULL) AS is_undated,
        min(first_run) AS first_run,
        max(first_run) AS last_arrival,
        coalesce(max(first_run) FILTER (is_open), 0) AS arrival
    FROM judged GROUP BY leg, day
),
numbered AS (
    -- A day that came from the clock may be wrong, so a leg that has one goes by the order of its runs.
    SELECT *, row_number() OVER (
        PARTITION BY leg
        ORDER BY CASE WHEN leg IN (SELECT leg FROM by_day WHERE is_undated) THEN first_run END, day
    )::INTEGER AS nth
    FROM by_day
),
compared AS (
    SELECT
        *,
        last_value(CASE WHEN is_graded THEN {place: place, severity: severity, is_ulcer: is_ulcer, label: label} END
            IGNORE NULLS) OVER earlier AS before,
        max(last_arrival) FILTER (is_usable) OVER later AS retaken_in
    FROM numbered
    WINDOW
        earlier AS (PARTITION BY leg ORDER BY nth ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        later AS (PARTITION BY leg ORDER BY nth ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
)
SELECT
    leg, day, nth, place, rank, is_graded, is_usable,
    -- The one visit that needs no person to close it is a rejected one that has since been retaken.
    is_open AND NOT (rank = rank_of('retake') AND coalesce(retaken_in >= last_arrival, false)),
    is_raised, arrival, p_severe, before.place, photos,
    CASE
        WHEN NOT is_graded OR before IS NULL THEN NULL
        WHEN least(severity, before.severity) < 0 THEN CASE WHEN label = before.label THEN 'same' END
        WHEN severity > before.severity OR is_ulcer > before.is_ulcer THEN 'worse'
        WHEN severity < before.severity OR is_ulcer < before.is_ulcer THEN 'better'
        ELSE 'same'
    END
FROM compared;

INSERT INTO legs
WITH gathered AS (
    SELECT
        leg,
        bool_or(is_open) AS is_open,
        coalesce(bool_or(is_open AND change = 'worse'), false) AS is_worse,
        bool_or(is_open AND is_raised) AS is_raised,
        max(arrival) FILTER (is_open) AS arrival,
        -- Its worst open visit decides, and of equals the latest. With none open, its latest does.
        coalesce(arg_min(nth, (rank::BIGINT << 32) - nth) FILTER (is_open), max(nth)) AS deciding,
        coalesce(max(nth) FILTER (is_graded), max(nth)) AS latest,
        arg_max(place, nth) AS last_place,
        arg_max(is_usable, nth) AS ends_usable
    FROM visits WHERE leg IN (FROM stale) GROUP BY leg
),
own AS (FROM visits WHERE leg IN (FROM stale))
SELECT
    gathered.leg, gathered.is_open, is_worse, gathered.is_raised, gathered.arrival,
    worst.rank, worst.day, worst.place, worst.p_severe,
    last.day, last.place, last.previous, last.change,
    CASE WHEN NOT ends_usable THEN last_place END
FROM gathered
JOIN own AS worst ON worst.leg = gathered.leg AND worst.nth = deciding
JOIN own AS last ON last.leg = gathered.leg AND last.nth = latest;

DELETE FROM stale;
