-- Copies of what GET /stats and the search by short id need from a job's summary.
ALTER TABLE jobs ADD COLUMN created_at INTEGER; -- Microseconds since 1970.
ALTER TABLE jobs ADD COLUMN wall_us INTEGER;    -- It is 0 unless the program has run.
ALTER TABLE jobs ADD COLUMN verdict TEXT;       -- The action of its analysis, if it has one.
ALTER TABLE jobs ADD COLUMN short_id TEXT;      -- The last eight digits of its id.

DROP INDEX jobs_by_status;

UPDATE jobs SET
    created_at = strftime('%s', substr(json_extract(summary, '$.created_at'), 1, 19)) * 1000000
        + CAST(round(substr(json_extract(summary, '$.created_at'), 20) * 1000000) AS INTEGER),
    wall_us = CAST(round(json_extract(summary, '$.usage.wall_ms') * 1000) AS INTEGER),
    verdict = json_extract(summary, '$.analysis.action'),
    short_id = substr(json_extract(summary, '$.id'), -8)
WHERE json_valid(summary);

-- Both are answered from this index alone, and never read a row. Every job is in it anyway, so
-- storing a job writes no more pages than it would without them.
CREATE INDEX jobs_by_status ON jobs (status, number, created_at, wall_us, verdict, owner, short_id);
