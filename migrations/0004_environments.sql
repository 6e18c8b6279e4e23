-- Named sets of Python packages. Their files are in environments/, which no backup holds.
CREATE TABLE environments (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,      -- microseconds since 1970
    updated_at INTEGER NOT NULL,

    -- The latest build.
    status     TEXT NOT NULL,
    packages   TEXT NOT NULL,         -- JSON: the requirements, as they were asked for
    error      TEXT,                  -- why it failed
    log        TEXT NOT NULL,         -- without credentials

    -- The latest build that succeeded, which is what runs get. All NULL until there is one.
    directory  TEXT,                  -- its name in environments/
    python     TEXT,                  -- the interpreter that it was built for
    installed  TEXT,                  -- JSON: versions by package
    modules    TEXT                   -- JSON: packages by top-level module
) STRICT;
