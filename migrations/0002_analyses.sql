-- Every verdict that was made. Reusing one adds no row.
CREATE TABLE analyses (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    owner      TEXT NOT NULL,
    sha256     TEXT NOT NULL,    -- of the code
    reuse_key  TEXT,             -- digest of all that it depends on; NULL if it is never reused
    created_at INTEGER NOT NULL, -- microseconds since 1970
    verdict    TEXT NOT NULL     -- JSON, as the API shows it
) STRICT;

CREATE INDEX analyses_by_reuse_key ON analyses (reuse_key) WHERE reuse_key IS NOT NULL;
CREATE INDEX analyses_by_code ON analyses (sha256);
CREATE INDEX analyses_by_owner ON analyses (owner);

-- What the sandbox refused in runs under a verdict. It is kept apart, so that it changes none.
CREATE TABLE runtime_findings (
    analysis INTEGER NOT NULL REFERENCES analyses ON DELETE CASCADE,
    finding  TEXT NOT NULL, -- JSON, as the API shows it
    PRIMARY KEY (analysis, finding)
) STRICT, WITHOUT ROWID;
