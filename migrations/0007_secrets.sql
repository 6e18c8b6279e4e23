-- Secrets that programs use through the gateway. A secret goes when its sealed value does.
CREATE TABLE secrets (
    id          INTEGER PRIMARY KEY,
    owner       TEXT NOT NULL,
    name        TEXT NOT NULL,
    sealed_name TEXT NOT NULL UNIQUE REFERENCES sealed_values (name) ON DELETE CASCADE,
    hosts       TEXT NOT NULL, -- A JSON array of canonical patterns.
    headers     TEXT NOT NULL, -- A JSON array of names.
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL
) STRICT;

CREATE INDEX secrets_by_owner ON secrets (owner, id);
