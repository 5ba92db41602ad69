-- Rows of decisions, as `fresh` -> the photos that they cover. None follows a photo to another patient.
CREATE OR REPLACE TEMP TABLE found AS
SELECT DISTINCT seen.leg, fresh.* EXCLUDE (key, site, patient)
FROM fresh JOIN seen USING (key, content) JOIN names USING (leg)
WHERE fresh.patient = '' OR person = person_of(fresh.site, fresh.patient)
    OR (fresh.site = '' AND id = short_hash(fresh.patient));

INSERT INTO marks SELECT leg, content, number, done, severity, ulcer, rank_of(label) FROM found;
INSERT INTO remarks
SELECT leg, content, number, time, done, label, note, "by" FROM found
WHERE is_anchor AND number NOT IN (SELECT number FROM remarks WHERE leg IN (SELECT leg FROM found));
INSERT INTO stale SELECT DISTINCT leg FROM found;
DROP TABLE found;
