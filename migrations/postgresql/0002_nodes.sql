-- The replicas and their leases. Times are microseconds since 1970, by the database's clock.

-- A lease is live for as long as its row is here. The row is never updated, so the lock that each
-- of its holder's writes takes on it never meets a renewal.
CREATE TABLE leases (
    lease bigint PRIMARY KEY,
    slot  bigint NOT NULL UNIQUE
);
CREATE SEQUENCE lease_numbers;

CREATE TABLE nodes (
    name         text COLLATE "C" PRIMARY KEY,
    lease        bigint NOT NULL UNIQUE, -- The latest. The replica is down if it has ended.
    lease_ms     bigint NOT NULL,
    url          text NOT NULL,
    directory_id text NOT NULL,          -- Tells a restart from another replica of the same name.
    is_draining  bigint NOT NULL DEFAULT 0,
    running      bigint NOT NULL DEFAULT 0,
    sessions     bigint NOT NULL DEFAULT 0,
    seen_at      bigint NOT NULL,
    steady_since bigint NOT NULL         -- It has missed no renewal since then.
);

CREATE FUNCTION clock_us() RETURNS bigint LANGUAGE sql VOLATILE
    RETURN (extract(epoch FROM clock_timestamp()) * 1000000)::bigint;

-- The fence. If it is true, the lease cannot end before the caller's transaction does. So whoever
-- finds a lease ended also sees everything that was ever written under it.
CREATE FUNCTION lease_is_held(wanted bigint) RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM FROM leases WHERE lease = wanted FOR KEY SHARE;
    RETURN FOUND;
END $$;

-- It takes no lock, and is false for NULL. Being volatile, it sees leases that are younger than the
-- calling statement, which matters when an UPDATE checks a row again that has just changed hands.
CREATE FUNCTION lease_has_ended(wanted bigint) RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN wanted IS NOT NULL AND NOT EXISTS (SELECT FROM leases WHERE lease = wanted);
END $$;

-- What replicas must agree on about keys, callbacks and analyses.

-- The token bucket of each key that has a --max-rate. A crash of the database only refills them.
CREATE UNLOGGED TABLE key_rates (
    serial     bigint PRIMARY KEY,
    allowance  double precision NOT NULL,
    counted_at bigint NOT NULL,
    granted    bigint NOT NULL -- What the last request for a portion got.
);

ALTER TABLE callbacks
    ADD COLUMN lease      bigint,                        -- Its holder is making an attempt.
    ADD COLUMN refused_by bigint[] NOT NULL DEFAULT '{}'; -- Leases of replicas that may not send it.

-- The verdicts that some replica is asking the model for, so that the others wait for it.
CREATE UNLOGGED TABLE verdicts_in_progress (
    reuse_key  text COLLATE "C" PRIMARY KEY,
    expires_at bigint NOT NULL
);
