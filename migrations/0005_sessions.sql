-- A session lives in memory. This is its record, so that it can be listed, and say why it ended.
CREATE TABLE sessions (
    number       INTEGER PRIMARY KEY AUTOINCREMENT,
    id           TEXT NOT NULL UNIQUE,
    owner        TEXT NOT NULL,
    settings     TEXT NOT NULL, -- JSON: the members of its answer that never change
    last_used_at INTEGER,       -- microseconds since 1970; written when it ends
    ended_at     INTEGER,
    end_reason   TEXT
) STRICT;

CREATE INDEX sessions_by_owner ON sessions (owner, number);
CREATE INDEX sessions_by_end ON sessions (ended_at);
