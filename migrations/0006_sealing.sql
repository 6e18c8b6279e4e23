-- What must stay secret at rest, encrypted with the seal key. The server does not start while a row
-- here cannot be opened. A job's row holds its secret env values, and goes when the job starts.
CREATE TABLE sealed_values (
    name  TEXT PRIMARY KEY, -- Whose it is, such as "job 17". The value opens under no other name.
    value BLOB NOT NULL
) STRICT;

-- Each payload has a CRC-32 for every 256 KiB. NULL means that its checksums are not known.
ALTER TABLE jobs ADD COLUMN request_checksums BLOB;
ALTER TABLE jobs ADD COLUMN shown_checksums BLOB;
ALTER TABLE jobs ADD COLUMN attached_checksums BLOB;
ALTER TABLE batches ADD COLUMN defaults_checksums BLOB;

-- Every payload, for a backup to verify. A migration that adds a payload column must add it here.
CREATE VIEW all_payloads (holder, payload, checksums) AS
    SELECT 'job ' || number, request, request_checksums FROM jobs
    UNION ALL SELECT 'job ' || number, shown, shown_checksums FROM jobs
    UNION ALL SELECT 'job ' || number, attached, attached_checksums FROM jobs
    UNION ALL SELECT 'batch ' || number, defaults, defaults_checksums FROM batches;

-- The parts of this migration that need the seal key or the payload files. The next server carries
-- them out (store/sqlite/upgrade.c), and deletes each row when its step is done.
CREATE TABLE pending_upgrades (
    step     TEXT PRIMARY KEY,
    position INTEGER NOT NULL DEFAULT 0 -- The number of the last row that the step has handled.
) STRICT;

INSERT INTO pending_upgrades (step) VALUES ('jobs'), ('batches'), ('erase');
