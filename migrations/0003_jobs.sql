-- A synchronous job has a row once it has ended. Other jobs have one from their submission.
CREATE TABLE jobs (
    number          INTEGER PRIMARY KEY, -- part of its id; about its creation, in microseconds
    owner           TEXT NOT NULL,       -- the key's name, or ''
    status          TEXT NOT NULL,
    updated_at      INTEGER NOT NULL,    -- when the status last changed
    size            INTEGER NOT NULL,    -- the bytes that it counts for in --retain-mb
    sha256          TEXT NOT NULL,
    session_id      TEXT,
    batch           INTEGER,
    idempotency_key TEXT,                -- that of a batch is on its first job
    fingerprint     TEXT,                -- of the body that came with that key
    summary         TEXT NOT NULL,       -- JSON: the job as it is listed
    terms           TEXT,                -- JSON: what it takes to queue it again
    layout          TEXT,                -- JSON: what is where in the last two columns
    request         ANY,                 -- payloads, last so that no other column lies behind them
    shown           ANY,                 -- output, results and inlined files
    attached        ANY                  -- the other files
) STRICT;

-- Each index that a job is in costs it a page of the log, so most leave the common job out.
CREATE INDEX jobs_by_status ON jobs (status);
CREATE INDEX jobs_by_sha256 ON jobs (sha256);
CREATE INDEX jobs_by_owner ON jobs (owner) WHERE owner <> '';
CREATE INDEX jobs_by_session ON jobs (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX jobs_by_batch ON jobs (batch) WHERE batch IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_idempotency_key ON jobs (owner, idempotency_key)
    WHERE idempotency_key IS NOT NULL;
-- A quicker job is found by its number, which is nearly its time of update.
CREATE INDEX slow_jobs_by_update ON jobs (updated_at) WHERE updated_at > number + 250000;

-- One row for each entry of an ended job's metadata.
CREATE TABLE job_tags (
    tag INTEGER NOT NULL, -- a digest of the key and the value
    job INTEGER NOT NULL,
    PRIMARY KEY (tag, job)
) STRICT, WITHOUT ROWID;

CREATE TABLE batches (
    number   INTEGER PRIMARY KEY, -- that of its first job; the others follow without a gap
    size     INTEGER NOT NULL,
    terms    TEXT NOT NULL,       -- JSON
    defaults ANY NOT NULL         -- a payload
) STRICT;
