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
    refusal         text,                      -- the last one's reason
    stranded_at     bigint                     -- when all had refused a job of its submission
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
    turn        bigint NOT NULL DEFAULT nextval('turn_numbers') -- The lowest goes next.
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX turns_in_order ON turns (owner, turn, submission);
CREATE INDEX turns_of_single_jobs ON turns (owner, turn, submission) WHERE NOT is_bulk;

-- The names and aliases, in lower case, of the languages that a replica had when it last started.
CREATE TABLE node_languages (
    node  text COLLATE "C" PRIMARY KEY,
    names text[] NOT NULL
);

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

-- For each key: what the job whose turn it is needs, and how many that need no more follow it, up
-- to `most`. Then, as fallbacks, the later jobs that could start if that one cannot: each that
-- needs less memory than all before it, and the first that is not bulk. It steps from key to key,
-- whatever their backlogs.
CREATE FUNCTION queue_survey(claimant bigint, unready jsonb, most bigint)
RETURNS TABLE (owner text, is_bulk boolean, memory bigint, descriptors bigint, count bigint,
               is_fallback boolean)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    key text COLLATE "C" := (SELECT min(t.owner) FROM turns t);
    heads queue[];
    head queue;
    first queue;
    least_memory bigint;
    in_a_row bigint;
    is_broken boolean;
BEGIN
    WHILE key IS NOT NULL LOOP
        heads := ARRAY(SELECT q FROM turns t, queue_next(t.submission, claimant, unready) q
                       WHERE t.owner = key ORDER BY t.turn, t.submission LIMIT most);
        first := heads[1];
        least_memory := first.memory;
        in_a_row := 0;
        is_broken := false;
        FOREACH head IN ARRAY heads LOOP
            is_broken := is_broken OR head.memory > first.memory
                OR head.descriptors > first.descriptors OR head.is_bulk > first.is_bulk;
            in_a_row := in_a_row + (NOT is_broken)::int;
            IF head.memory < least_memory THEN
                least_memory := head.memory;
                RETURN QUERY SELECT key, head.is_bulk, head.memory, head.descriptors, 1::bigint, true;
            END IF;
        END LOOP;
        -- If nothing has to come between, the batches come round again.
        IF NOT is_broken AND in_a_row BETWEEN 1 AND most - 1 THEN
            SELECT least(sum(CASE WHEN h.stop_on_failure THEN 1 ELSE (
                SELECT count(*) FROM (SELECT FROM queue q WHERE q.submission = h.submission
                                      AND q.lease IS NULL LIMIT most) waiting) END), most)
            INTO in_a_row FROM unnest(heads) h;
        END IF;
        IF in_a_row > 0 THEN
            RETURN QUERY SELECT key, first.is_bulk, first.memory, first.descriptors, in_a_row, false;
        END IF;
        IF first.is_bulk THEN
            RETURN QUERY SELECT key, false, q.memory, q.descriptors, 1::bigint, true
            FROM turns t, queue_next(t.submission, claimant, unready) q
            WHERE t.owner = key AND NOT t.is_bulk ORDER BY t.turn, t.submission LIMIT 1;
        END IF;
        key := (SELECT min(t.owner) FROM turns t WHERE t.owner > key);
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
CREATE FUNCTION queue_claim(claimant bigint, unready jsonb, of_owner text, may_be_bulk boolean,
                            free_memory bigint, free_descriptors bigint) RETURNS SETOF queue
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    chosen bigint;
BEGIN
    IF may_be_bulk THEN
        SELECT t.submission INTO chosen FROM turns t, queue_next(t.submission, claimant, unready) q
        WHERE t.owner = of_owner AND q.memory <= free_memory AND q.descriptors <= free_descriptors
        ORDER BY t.turn, t.submission LIMIT 1 FOR UPDATE OF t SKIP LOCKED;
    ELSE
        SELECT t.submission INTO chosen FROM turns t, queue_next(t.submission, claimant, unready) q
        WHERE t.owner = of_owner AND q.memory <= free_memory AND q.descriptors <= free_descriptors
          AND NOT t.is_bulk
        ORDER BY t.turn, t.submission LIMIT 1 FOR UPDATE OF t SKIP LOCKED;
    END IF;
    IF NOT FOUND OR NOT lease_is_held(claimant) THEN
        RETURN;
    END IF;
    -- The job is chosen again, because another replica may have claimed just before the lock.
    -- Whoever has locked its row may be waiting for this turn, so this does not wait.
    RETURN QUERY UPDATE queue SET lease = claimant WHERE job = (
        SELECT job FROM queue WHERE lease IS NULL AND ending IS NULL AND job = (
            SELECT q.job FROM queue_next(chosen, claimant, unready) q
            WHERE q.memory <= free_memory AND q.descriptors <= free_descriptors)
        FOR UPDATE SKIP LOCKED) RETURNING *;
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
