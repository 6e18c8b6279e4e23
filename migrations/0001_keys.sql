-- API keys. A revoked key keeps its row: that a row exists is what ends the keyless mode.
CREATE TABLE keys (
    id          INTEGER PRIMARY KEY,
    name        TEXT NOT NULL,        -- owns the jobs, whichever key of that name made them
    digest      TEXT NOT NULL UNIQUE, -- SHA-256 of the key, which is itself kept nowhere
    role        TEXT NOT NULL,
    analysis    TEXT,                 -- NULL follows the service's --analysis
    max_running INTEGER NOT NULL,     -- 0 for no ceiling
    max_rate    INTEGER NOT NULL,     -- requests a second; 0 for no ceiling
    created_at  INTEGER NOT NULL,     -- microseconds since 1970
    revoked_at  INTEGER
) STRICT;

CREATE UNIQUE INDEX keys_in_force ON keys (name) WHERE revoked_at IS NULL;

-- The files in payloads/, which hold what is too large for a column.
CREATE TABLE payloads (
    name   TEXT PRIMARY KEY,
    holder TEXT,                      -- such as a job's id; NULL once the file is to be removed
    size   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX payloads_by_holder ON payloads (holder);
