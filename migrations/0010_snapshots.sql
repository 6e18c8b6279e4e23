-- Saved sessions. An image is the state of a session at one moment, and is made of chunks, which an
-- owner's images share. Snapshots and checkpoints hold images. The triggers at the end remove
-- whatever nothing holds any more.

-- An owner has a row here while it has an image. Its chunks are encrypted with a key of its own, so
-- a change of the seal key has only that one value to seal again.
CREATE TABLE image_owners (
    owner       TEXT PRIMARY KEY,
    sealed_name TEXT NOT NULL UNIQUE REFERENCES sealed_values (name) ON DELETE CASCADE,
    used_bytes  INTEGER NOT NULL DEFAULT 0 -- What counts against --max-snapshots-mb.
) STRICT;

CREATE TABLE chunks (
    number     INTEGER PRIMARY KEY,
    digest     BLOB NOT NULL UNIQUE, -- The HMAC of the content under the owner's key.
    owner      TEXT NOT NULL,
    size       INTEGER NOT NULL,
    is_damaged INTEGER NOT NULL DEFAULT 0, -- A read has failed, so the next save stores it again.
    checksums  BLOB NOT NULL,
    content    ANY NOT NULL -- A payload, encrypted.
) STRICT;

CREATE TABLE images (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    owner      TEXT NOT NULL REFERENCES image_owners (owner) ON DELETE CASCADE,
    is_pending INTEGER NOT NULL DEFAULT 1, -- The request that makes it still holds it.
    size       INTEGER NOT NULL DEFAULT 0, -- Of its own rows, without the chunks.
    root       BLOB                        -- The digest of the chunk that describes the rest.
) STRICT;

CREATE TABLE image_chunks (
    image INTEGER NOT NULL REFERENCES images (number) ON DELETE CASCADE,
    chunk INTEGER NOT NULL,
    PRIMARY KEY (image, chunk)
) STRICT, WITHOUT ROWID;

CREATE TABLE snapshots (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    owner      TEXT NOT NULL,
    image      INTEGER NOT NULL REFERENCES images (number) ON DELETE CASCADE,
    size       INTEGER NOT NULL, -- Of this row.
    summary    TEXT NOT NULL,    -- JSON: the snapshot as the API shows it.
    definition BLOB NOT NULL     -- Encrypted JSON: what its session was created with.
) STRICT;

-- What a session that has not ended would come back from.
CREATE TABLE checkpoints (
    session    TEXT PRIMARY KEY,
    image      INTEGER NOT NULL REFERENCES images (number) ON DELETE CASCADE,
    saved_at   INTEGER NOT NULL, -- Microseconds since 1970, as are the next two.
    paused_at  INTEGER,          -- NULL while the session runs.
    expires_at INTEGER,          -- The end of its lifetime, if it has one.
    reason     TEXT,             -- Why it was paused. NULL if it ran on after this was saved.
    definition BLOB NOT NULL
) STRICT;

-- What was made by a request with an Idempotency-Key: a snapshot, or a row for each fork.
CREATE TABLE keyed_results (
    owner           TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    position        INTEGER NOT NULL,
    fingerprint     TEXT NOT NULL, -- Of the request.
    snapshot        TEXT UNIQUE REFERENCES snapshots (id) ON DELETE CASCADE,
    session         TEXT UNIQUE REFERENCES sessions (id) ON DELETE CASCADE,
    PRIMARY KEY (owner, idempotency_key, position)
) STRICT;

CREATE INDEX images_by_owner ON images (owner);
CREATE INDEX image_chunks_by_chunk ON image_chunks (chunk);
CREATE INDEX snapshots_by_owner ON snapshots (owner, number);
CREATE INDEX snapshots_by_image ON snapshots (image);
CREATE INDEX checkpoints_by_image ON checkpoints (image);

-- With these, the service counts, recovers and expires sessions without reading the paused ones,
-- whose rows would otherwise fill the page cache of every connection.
CREATE INDEX checkpoints_by_pause ON checkpoints (paused_at);
CREATE INDEX checkpoints_by_expiry ON checkpoints (expires_at) WHERE expires_at IS NOT NULL;
DROP INDEX sessions_by_end;
CREATE INDEX sessions_by_end ON sessions (ended_at, id);

CREATE VIEW unheld_images AS
    SELECT number FROM images WHERE NOT is_pending
    AND NOT EXISTS (SELECT 1 FROM snapshots WHERE image = images.number)
    AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE image = images.number);

CREATE TRIGGER chunk_added AFTER INSERT ON chunks BEGIN
    UPDATE image_owners SET used_bytes = used_bytes + NEW.size WHERE owner = NEW.owner;
END;

CREATE TRIGGER chunk_removed AFTER DELETE ON chunks BEGIN
    UPDATE image_owners SET used_bytes = used_bytes - OLD.size WHERE owner = OLD.owner;
    UPDATE payloads SET holder = NULL WHERE holder = 'chunk ' || OLD.number;
END;

CREATE TRIGGER chunk_released AFTER DELETE ON image_chunks BEGIN
    DELETE FROM chunks WHERE number = OLD.chunk
    AND NOT EXISTS (SELECT 1 FROM image_chunks WHERE chunk = OLD.chunk);
END;

CREATE TRIGGER image_changed AFTER UPDATE ON images BEGIN
    UPDATE image_owners SET used_bytes = used_bytes + NEW.size - OLD.size WHERE owner = NEW.owner;
    DELETE FROM images WHERE number = (SELECT number FROM unheld_images WHERE number = NEW.number);
END;

CREATE TRIGGER image_removed AFTER DELETE ON images BEGIN
    UPDATE image_owners SET used_bytes = used_bytes - OLD.size WHERE owner = OLD.owner;
    DELETE FROM sealed_values
    WHERE name = (SELECT sealed_name FROM image_owners WHERE owner = OLD.owner)
    AND NOT EXISTS (SELECT 1 FROM images WHERE owner = OLD.owner);
END;

CREATE TRIGGER snapshot_added AFTER INSERT ON snapshots BEGIN
    UPDATE image_owners SET used_bytes = used_bytes + NEW.size WHERE owner = NEW.owner;
END;

CREATE TRIGGER snapshot_removed AFTER DELETE ON snapshots BEGIN
    UPDATE image_owners SET used_bytes = used_bytes - OLD.size WHERE owner = OLD.owner;
    DELETE FROM images WHERE number = (SELECT number FROM unheld_images WHERE number = OLD.image);
END;

CREATE TRIGGER checkpoint_removed AFTER DELETE ON checkpoints BEGIN
    DELETE FROM images WHERE number = (SELECT number FROM unheld_images WHERE number = OLD.image);
END;

CREATE TRIGGER checkpoint_replaced AFTER UPDATE OF image ON checkpoints BEGIN
    DELETE FROM images WHERE number = (SELECT number FROM unheld_images WHERE number = OLD.image);
END;

CREATE TRIGGER session_ended AFTER UPDATE OF ended_at ON sessions BEGIN
    DELETE FROM checkpoints WHERE session = NEW.id;
END;

DROP VIEW all_payloads;
CREATE VIEW all_payloads (holder, payload, checksums) AS
    SELECT 'job ' || number, request, request_checksums FROM jobs
    UNION ALL SELECT 'job ' || number, shown, shown_checksums FROM jobs
    UNION ALL SELECT 'job ' || number, attached, attached_checksums FROM jobs
    UNION ALL SELECT 'batch ' || number, defaults, defaults_checksums FROM batches
    UNION ALL SELECT 'snapshot chunk ' || number, content, checksums FROM chunks;
