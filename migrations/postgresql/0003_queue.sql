-- The queue that the replicas share. Its rows are narrow and short-lived, so claiming a job never
-- reads the table of jobs.

-- A job is here for as long as its row in `jobs` is unfinished.
CREATE TABLE queue (
    job             bigint PRIMARY KEY,
    submission      bigint NOT NULL,           -- the number of its batch, or else its own
    owner           text COLLATE "C" NOT NULL,
    lease           bigint,                    -- that of the replica which has it
    may_move        boolean NOT NULL,          -- Until it starts, any replica may run it.
    is_started      boolean NOT NULL DEFAULT false,
    is_watched      boolean NOT NULL DEFAULT false, -- Its start and its end are to be notified.
    ending          text,                      -- why it must be ended without running (again)

    -- What a replica must know before it claims the job.
    is_bulk         boolean NOT NULL,
    stop_on_failure boolean NOT NULL,
    max_running     bigint NOT NULL,           -- its key's ceiling, or 0
    memory          bigint NOT NULL,
    descriptors     bigint NOT NULL,
    environment     text COLLATE "C",

    -- What replicas found out before they gave it back.
    verdict         text,                      -- JSON
    refused_by      bigint[],                  -- the leases of those that cannot run it
    refusal         text                       -- the last one's reason
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX queue_by_submission ON queue (submission, job);
CREATE INDEX queue_by_lease ON queue (lease) WHERE lease IS NOT NULL;
CREATE INDEX queue_by_capped_owner ON queue (owner) WHERE max_running > 0;
CREATE INDEX queue_to_end ON queue (job) WHERE ending IS NOT NULL;
CREATE INDEX queue_refused ON queue (job) WHERE refused_by IS NOT NULL;

-- A submission is here while one of its jobs waits to be claimed, and so has a place in --queue.
-- Whoever claims one of its jobs, or gives one back, locks this row.
CREATE SEQUENCE turn_numbers;
CREATE TABLE turns (
    submission  bigint PRIMARY KEY,
    owner       text COLLATE "C" NOT NULL,
    is_bulk     boolean NOT NULL,
    turn        bigint NOT NULL DEFAULT nextval('turn_numbers'), -- The lowest goes next.
    stranded_at bigint -- when every live replica was first found to have refused one of its jobs
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX turns_in_order ON turns (owner, is_bulk, turn, submission);

-- The next job of a submission, if that replica may claim it now.
CREATE FUNCTION queue_next(wanted bigint, claimant bigint, unready jsonb) RETURNS SETOF queue
LANGUAGE sql STABLE AS $$
    SELECT * FROM (SELECT * FROM queue WHERE submission = wanted AND lease IS NULL
                   AND ending IS NULL ORDER BY job LIMIT 1) head
    WHERE (refused_by IS NULL OR claimant <> ALL (refused_by))
      AND (environment IS NULL OR NOT jsonb_exists(unready, environment))
      AND (NOT stop_on_failure OR job = (SELECT min(job) FROM queue WHERE submission = wanted))
      AND (max_running = 0 OR max_running > (
           SELECT count(*) FROM queue WHERE owner = head.owner AND max_running > 0
           AND lease IS NOT NULL AND (is_started OR may_move)))
$$;

-- These tables can grow from nothing to 100,000 rows faster than their statistics follow, and a
-- plan is kept. So the functions below leave the planner nothing but the indexes.

-- For each key, and apart for its bulk jobs: what the job whose turn it is needs, and about how
-- many could be claimed, up to `most`. It steps from key to key, whatever their backlogs.
CREATE FUNCTION queue_survey(claimant bigint, unready jsonb, most bigint)
RETURNS TABLE (owner text, is_bulk boolean, memory bigint, descriptors bigint, count bigint)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    lane record;
    head record;
BEGIN
    SELECT t.owner, t.is_bulk INTO lane FROM turns t ORDER BY 1, 2 LIMIT 1;
    WHILE FOUND LOOP
        count := 0;
        FOR head IN SELECT q.* FROM turns t, queue_next(t.submission, claimant, unready) q
                    WHERE t.owner = lane.owner AND t.is_bulk = lane.is_bulk
                    ORDER BY t.turn, t.submission LIMIT most LOOP
            IF count = 0 THEN
                owner := head.owner;
                is_bulk := head.is_bulk;
                memory := head.memory;
                descriptors := head.descriptors;
            END IF;
            count := count + CASE WHEN head.stop_on_failure THEN 1 ELSE (
                SELECT count(*) FROM (SELECT FROM queue q WHERE q.submission = head.submission
                                      AND q.lease IS NULL LIMIT most) waiting) END;
            EXIT WHEN count >= most;
        END LOOP;
        count := least(count, most);
        IF count > 0 THEN
            RETURN NEXT;
        END IF;
        SELECT t.owner, t.is_bulk INTO lane FROM turns t
        WHERE (t.owner, t.is_bulk) > (lane.owner, lane.is_bulk) ORDER BY 1, 2 LIMIT 1;
    END LOOP;
END $$;

-- Gives up a submission's place if none of its jobs waits. The caller has locked its turn.
CREATE FUNCTION queue_leave_turn(wanted bigint) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    DELETE FROM turns WHERE submission = wanted AND NOT EXISTS (
        SELECT FROM queue WHERE submission = wanted AND lease IS NULL AND ending IS NULL);
    RETURN FOUND;
END $$;

-- Claims the key's next job that fits, and sends its submission to the back.
CREATE FUNCTION queue_claim(claimant bigint, unready jsonb, of_owner text, of_bulk boolean,
                            free_memory bigint, free_descriptors bigint) RETURNS SETOF queue
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    chosen bigint;
BEGIN
    SELECT t.submission INTO chosen FROM turns t, queue_next(t.submission, claimant, unready) q
    WHERE t.owner = of_owner AND t.is_bulk = of_bulk
      AND q.memory <= free_memory AND q.descriptors <= free_descriptors
    ORDER BY t.turn, t.submission LIMIT 1 FOR UPDATE OF t SKIP LOCKED;
    IF NOT FOUND OR NOT lease_is_held(claimant) THEN
        RETURN;
    END IF;
    -- The job is chosen again, because another replica may have claimed just before the lock.
    RETURN QUERY UPDATE queue SET lease = claimant WHERE lease IS NULL AND ending IS NULL AND job = (
        SELECT q.job FROM queue_next(chosen, claimant, unready) q
        WHERE q.memory <= free_memory AND q.descriptors <= free_descriptors) RETURNING *;
    IF FOUND AND NOT queue_leave_turn(chosen) THEN
        UPDATE turns SET turn = nextval('turn_numbers') WHERE submission = chosen;
    END IF;
END $$;

-- Takes jobs from a lease. Those that can still run go to the front of the queue, and the others
-- are marked to be ended.
CREATE FUNCTION queue_release(holder bigint, numbers bigint[]) RETURNS bigint LANGUAGE sql AS $$
    WITH released AS (
        UPDATE queue SET lease = NULL, ending = CASE
            WHEN is_started THEN 'interrupted'
            WHEN may_move THEN ending
            ELSE coalesce(ending, 'interrupted') END
        WHERE job = ANY (numbers) AND lease = holder RETURNING *
    ), waiting AS (
        INSERT INTO turns (submission, owner, is_bulk, turn)
        SELECT DISTINCT submission, owner, is_bulk, 0 FROM released WHERE ending IS NULL
        ON CONFLICT (submission) DO UPDATE SET turn = 0
    )
    SELECT count(*) FROM released
$$;

-- Claims jobs that nobody has and that are marked to be ended, so as to store their ends.
CREATE FUNCTION queue_claim_endings(claimant bigint, most bigint) RETURNS SETOF queue
LANGUAGE plpgsql AS $$
DECLARE
    taken queue;
BEGIN
    FOR taken IN SELECT * FROM queue WHERE ending IS NOT NULL AND lease IS NULL
                 AND lease_is_held(claimant) ORDER BY job LIMIT most FOR UPDATE SKIP LOCKED LOOP
        UPDATE queue SET lease = claimant WHERE job = taken.job;
        PERFORM FROM turns WHERE submission = taken.submission FOR UPDATE;
        PERFORM queue_leave_turn(taken.submission);
        RETURN NEXT taken;
    END LOOP;
END $$;
