-- One row for each job that asked for a callback. Its secret is in sealed_values until it is done.
CREATE TABLE callbacks (
    job      INTEGER PRIMARY KEY,
    owner    TEXT NOT NULL,
    url      TEXT NOT NULL,
    status   TEXT NOT NULL,              -- waiting (for the job's end), pending, delivered or failed
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER,                    -- The time of the next attempt, while it is pending.
    error    TEXT                        -- Why the last attempt failed.
) STRICT;

CREATE INDEX pending_callbacks ON callbacks (owner, due_at) WHERE due_at IS NOT NULL;
