-- Which replica holds a session, and the removal of the images and chunks that nothing holds.

-- A session has a lease while it runs, and while a replica works on it in a pause. Every write
-- about it begins by locking its row under that lease.
ALTER TABLE sessions
    ADD COLUMN lease      bigint,
    ADD COLUMN expires_at bigint, -- The end of its lifetime. A checkpoint's takes its place.
    ADD COLUMN languages  jsonb,  -- The names of those in which it has had calls.
    ADD COLUMN refused_by jsonb,  -- The leases of replicas that have just declined to resume it.
    ADD COLUMN refused_at bigint; -- When the last of them did, by the database's clock.

CREATE INDEX sessions_by_lease ON sessions (lease) WHERE lease IS NOT NULL;
CREATE INDEX held_sessions_by_owner ON sessions (owner) WHERE lease IS NOT NULL;

-- A request holds the image that it is making or loading. The hold ends with its replica's lease.
CREATE TABLE image_holds (
    lease  bigint NOT NULL,
    number bigint NOT NULL, -- The replica chooses it, so it can undo a write of unknown outcome.
    image  bigint NOT NULL REFERENCES images (number) ON DELETE CASCADE,
    PRIMARY KEY (lease, number)
);

CREATE INDEX image_holds_by_image ON image_holds (image);

-- Whatever changes an owner's images, chunks or key takes this lock first. The statements that
-- follow see all that the last holder committed, so no chunk goes while it gains a reference.
CREATE FUNCTION lock_images(of_owner text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtextextended('images of ' || of_owner, 0))
$$;

-- One parameter carries the digests of a whole batch of chunks.
CREATE FUNCTION split_digests(digests bytea) RETURNS TABLE (place integer, wanted bytea)
LANGUAGE sql IMMUTABLE AS $$
    SELECT i, substr(digests, i * 32 + 1, 32) FROM generate_series(0, length(digests) / 32 - 1) i
$$;

CREATE FUNCTION add_used_bytes(of_owner text, bytes bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_images(of_owner);
    UPDATE image_owners SET used_bytes = used_bytes + bytes WHERE owner = of_owner AND bytes <> 0;
END $$;

CREATE FUNCTION remove_image_if_unheld(released bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_images(owner) FROM images WHERE number = released;
    DELETE FROM images WHERE number = released AND is_pending = 0
    AND NOT EXISTS (SELECT FROM image_holds WHERE image = released)
    AND NOT EXISTS (SELECT FROM snapshots WHERE image = released)
    AND NOT EXISTS (SELECT FROM checkpoints WHERE image = released);
END $$;

CREATE FUNCTION chunks_added() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_used_bytes(owner, sum(size)::bigint) FROM added GROUP BY owner;
    RETURN NULL;
END $$;

-- An import counts its chunks at its end, or it would keep their owners locked for all its length.
CREATE TRIGGER chunks_added AFTER INSERT ON chunks REFERENCING NEW TABLE AS added
FOR EACH STATEMENT WHEN (current_setting('cordon.importing', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION chunks_added();

CREATE FUNCTION image_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_used_bytes(NEW.owner, NEW.size - OLD.size);
    PERFORM remove_image_if_unheld(NEW.number);
    RETURN NULL;
END $$;

CREATE TRIGGER image_changed AFTER UPDATE ON images FOR EACH ROW EXECUTE FUNCTION image_changed();

CREATE FUNCTION remove_own_chunks() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    freed bigint;
BEGIN
    PERFORM lock_images(OLD.owner);
    WITH released AS (
        DELETE FROM image_chunks WHERE image = OLD.number RETURNING chunk
    ), removed AS (
        DELETE FROM chunks WHERE number = ANY (ARRAY(
            SELECT chunk FROM released
            WHERE (SELECT image FROM image_chunks other
                   WHERE other.chunk = released.chunk AND image <> OLD.number LIMIT 1) IS NULL
        )) RETURNING size
    )
    SELECT coalesce(sum(size), 0) INTO freed FROM removed;
    PERFORM add_used_bytes(OLD.owner, -freed - OLD.size);
    RETURN OLD;
END $$;

CREATE TRIGGER remove_own_chunks BEFORE DELETE ON images
FOR EACH ROW EXECUTE FUNCTION remove_own_chunks();

-- The owner's key goes with its last image.
CREATE FUNCTION image_removed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM sealed_values
    WHERE name = (SELECT sealed_name FROM image_owners WHERE owner = OLD.owner)
    AND NOT EXISTS (SELECT FROM images WHERE owner = OLD.owner);
    RETURN NULL;
END $$;

CREATE TRIGGER image_removed AFTER DELETE ON images FOR EACH ROW EXECUTE FUNCTION image_removed();

CREATE FUNCTION count_snapshot() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_used_bytes(coalesce(NEW.owner, OLD.owner), coalesce(NEW.size, -OLD.size));
    RETURN NULL;
END $$;

CREATE TRIGGER count_snapshot AFTER INSERT OR DELETE ON snapshots
FOR EACH ROW EXECUTE FUNCTION count_snapshot();

CREATE FUNCTION image_released() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM remove_image_if_unheld(OLD.image);
    RETURN NULL;
END $$;

CREATE TRIGGER image_released AFTER DELETE ON image_holds
FOR EACH ROW EXECUTE FUNCTION image_released();
CREATE TRIGGER image_released AFTER DELETE ON snapshots
FOR EACH ROW EXECUTE FUNCTION image_released();
CREATE TRIGGER image_released AFTER DELETE OR UPDATE OF image ON checkpoints
FOR EACH ROW EXECUTE FUNCTION image_released();

CREATE FUNCTION session_ended() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM checkpoints WHERE session = NEW.id;
    DELETE FROM ports WHERE session = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER session_ended AFTER UPDATE OF ended_at ON sessions
FOR EACH ROW EXECUTE FUNCTION session_ended();

-- Other replicas must be able to describe a running sandbox, so one that has no checkpoint keeps its
-- definition in sealed_values. A session that is not held has a checkpoint, or has ended.
CREATE FUNCTION session_released() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM sealed_values WHERE name = 'session ' || NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER session_released AFTER UPDATE OF lease ON sessions
FOR EACH ROW WHEN (NEW.lease IS NULL) EXECUTE FUNCTION session_released();
