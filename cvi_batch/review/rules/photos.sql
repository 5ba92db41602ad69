-- sightings -> photos. A photo is some bytes on one leg, however many files have held them.
-- `severity` is 0 to 2 from mild to severe, or else -1. A `rank` is an urgency's place, so the least is the worst.

-- A photo can arrive before the manifest that names it, or be copied to a place that says less about it.
UPDATE sightings SET site = claim.site, patient = claim.patient
FROM (
    SELECT DISTINCT ON (content) content, site, patient FROM sightings
    WHERE patient != '' AND is_read AND content IN (SELECT content FROM sightings WHERE patient = '')
    ORDER BY first_run, site, patient
) AS claim
WHERE sightings.patient = '' AND sightings.content = claim.content;

UPDATE sightings SET site = claim.site
FROM (
    SELECT DISTINCT ON (content, patient) content, patient, site FROM sightings
    WHERE site != '' AND content IN (SELECT content FROM sightings WHERE site = '')
    ORDER BY first_run, site
) AS claim
WHERE sightings.site = '' AND sightings.content = claim.content AND sightings.patient = claim.patient;

UPDATE sightings SET side = claim.side
FROM (
    SELECT DISTINCT ON (content, site, patient) content, site, patient, side FROM sightings
    WHERE side != '' AND content IN (SELECT content FROM sightings WHERE side = '')
    ORDER BY first_run, side
) AS claim
WHERE sightings.side = '' AND sightings.content = claim.content
    AND sightings.site = claim.site AND sightings.patient = claim.patient;

-- A moved manifest may list a photo that was graded, and archived, at the old place.
DELETE FROM sightings AS failed USING sightings AS graded
WHERE NOT failed.is_read AND graded.is_read AND failed.key != graded.key AND failed.name = graded.name
    AND failed.patient != '' AND failed.site = graded.site AND failed.patient = graded.patient
    AND failed.taken IS NOT DISTINCT FROM graded.taken;

CREATE TABLE seen AS
SELECT
    * EXCLUDE (site, patient, side, name),
    short_hash(CASE WHEN patient = '' THEN content::TEXT ELSE concat_ws(chr(10), site, patient, side) END) AS leg
FROM sightings;

-- Each leg is named as in the sighting that says most about it. Of several spellings, that is the newest.
CREATE TABLE names AS
SELECT
    leg, place AS named_at,
    CASE WHEN patient != '' THEN person_of(site, patient) END AS person,
    CASE WHEN patient != '' THEN short_hash(patient) END AS id
FROM (SELECT leg, arg_max(place, sighting_order(detail, last_run, place)) AS place FROM seen GROUP BY leg)
JOIN sightings USING (place);
DROP TABLE sightings;

-- Its grade is its newest sighting's. It arrived with its first, and sending it again does not change its day.
CREATE TABLE photos AS
WITH gathered AS (
    SELECT
        arg_max(place, sighting_order(is_read, last_run, place)) AS place,
        arg_min(first_seen, first_run) AS first_seen,
        coalesce(min(first_run) FILTER (is_read), min(first_run)) AS first_run,
        min(taken) AS taken,
        min(ulcer_run) AS ulcer_run,
        bool_or(stands) AS stands
    FROM seen GROUP BY leg, content
)
SELECT
    gathered.*, coalesce(gathered.taken, gathered.first_seen) AS day,
    leg, person, content, last_run, is_graded, is_read, is_picture, rank, severity, label, p_severe
FROM gathered JOIN seen USING (place) JOIN names USING (leg);

-- The same bytes under two patients: one of them has the wrong photo.
CREATE TABLE mix_ups AS
SELECT leg, person, content, first_run FROM photos
WHERE content IN (SELECT content FROM photos WHERE is_picture GROUP BY content HAVING min(person) != max(person));

CREATE OR REPLACE TABLE seen AS SELECT place, key, content, leg, last_run, is_read FROM seen;

-- What `marks.sql` and `legs.sql` fill.
CREATE TABLE stale AS SELECT leg FROM names;
CREATE TABLE marks (
    leg BIGINT, content BIGINT, number BIGINT, done BOOLEAN, severity TINYINT, ulcer BOOLEAN, given_rank TINYINT
);
CREATE TABLE remarks (
    leg BIGINT, content BIGINT, number BIGINT, time TEXT, done BOOLEAN, label TEXT, note TEXT, "by" TEXT
);
CREATE TABLE visits (
    leg BIGINT, day DATE, nth INTEGER, place INTEGER, rank TINYINT, is_graded BOOLEAN, is_usable BOOLEAN,
    is_open BOOLEAN, is_raised BOOLEAN, arrival INTEGER, p_severe FLOAT, previous INTEGER, photos INTEGER, change TEXT
);
CREATE TABLE legs (
    leg BIGINT, is_open BOOLEAN, is_worse BOOLEAN, is_raised BOOLEAN, arrival INTEGER, rank TINYINT, day DATE,
    place INTEGER, p_severe FLOAT, latest_day DATE, latest INTEGER, previous INTEGER, change TEXT, retake INTEGER
);

-- Each photo of the stale legs, with what people have decided of it. A model that raises its grade opens it again.
CREATE VIEW judged AS
WITH decided AS (
    SELECT
        leg, content,
        arg_max(done, number) AS done,
        max(number) FILTER (done) AS closed_by,
        arg_max(severity, number) FILTER (done) AS severity_then,
        arg_max(ulcer, number) FILTER (done) AS was_ulcer,
        arg_max(given_rank, number) AS given_rank
    FROM marks WHERE leg IN (FROM stale) GROUP BY leg, content
)
SELECT
    photos.*, closed_by, given_rank,
    coalesce(done AND (severity > severity_then OR (rank = rank_of('ulcer') AND NOT was_ulcer)), false) AS is_raised,
    is_raised OR NOT coalesce(done, false) AS is_open
FROM photos LEFT JOIN decided USING (leg, content)
WHERE photos.leg IN (FROM stale) AND (stands OR given_rank IS NOT NULL);
