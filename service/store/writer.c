/* The queue of writes.
 *
 * Commits are grouped, with no thread of their own. A write joins the queue, and if nobody holds
 * the connection, its caller takes it and commits the whole queue. Writes that arrive meanwhile
 * form the next group. So a lone write costs no hand-off, and many at once share a commit.
 *
 * A write that nobody awaits is postponed if it finds the database away, and then goes ahead of
 * the first group after the database's return. */
#include "store/writer.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "store/backend.h"
#include "store/store.h"

enum {
    TICK_MS = 25,
    RETRY_MS = 250,
    MAX_POSTPONED = 10000,
    MAX_REFUSALS =
        10 /* A write is dropped once a database that answers has failed it this often. */
};

struct write {
    db_change *change;
    void *argument;
    const char *lock; /* or NULL */
    bool is_awaited;  /* If so, it lives on its caller's stack, and otherwise on the heap. */
    void (*release)(void *argument);
    bool is_done, was_postponed;
    int refusals, result;
    struct error err;
    struct write *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static bool is_held;
/* Threads in writer_pause() go first, or steady writes would put off checkpoints for ever. */
static int acquirers;
static struct write *queue, **queue_end = &queue;
/* These count the writes that nobody awaits: those ever queued, and those that have been tried. */
static _Atomic uint64_t later_queued, later_tried;

/* These belong to whoever holds the connection. The back end is NULL once the writer has stopped.
 */
static const struct backend *backend;
static bool is_in_doubt;
static struct write *postponed, **postponed_end = &postponed;
static _Atomic int postponed_count;

static int64_t tick(bool was_woken);

static struct periodic_task ticker = PERIODIC_TASK("store", tick, TICK_MS);

/* Group commit */

/* Every replica takes these in the same order, and before any other lock, so none can deadlock. */
static int take_locks(struct db *db, const struct write *first, const struct write *end,
                      struct error *err)
{
    json_auto_t *names = NULL;
    for (const struct write *write = first; write != end; write = write->next) {
        if (!write->lock)
            continue;
        names = names ? names : json_array();
        (void)json_array_append_new(names, json_of_text(write->lock));
    }
    return !names ? 0
                  : db_send(db, err,
                            "SELECT pg_advisory_xact_lock(key) FROM ("
                            " SELECT DISTINCT hashtextextended(name, 0) AS key"
                            " FROM json_array_elements_text(CAST(? AS json)) AS name"
                            " ORDER BY key) AS sorted",
                            sql_json(names));
}

static int apply_until(struct db *db, struct write *first, const struct write *end,
                       struct error *err)
{
    int r = take_locks(db, first, end, err);
    for (struct write *write = first; write != end && r >= 0; write = write->next)
        r = write->result = write->change(db, write->argument, err);
    return r;
}

static int apply_one(struct db *db, void *argument, struct error *err)
{
    struct write *write = argument;
    return apply_until(db, write, write->next, err);
}

static int apply_all(struct db *db, void *group, struct error *err)
{
    return apply_until(db, group, NULL, err);
}

static int commit(db_change *apply, struct write *first, struct error *err)
{
    if (!backend)
        return refuse(err, ERROR_UNAVAILABLE, "the service is stopping");
    int r = backend->commit(apply, first, err);
    is_in_doubt = r == COMMIT_IN_DOUBT;
    periodic_task_wake(&ticker);
    return r;
}

static bool is_outage(int result)
{
    return result == COMMIT_UNREACHED || result == COMMIT_IN_DOUBT;
}

static void fail_all(struct write *group, int result, const struct error *err)
{
    for (struct write *write = group; write; write = write->next) {
        write->result = result;
        write->err = *err;
    }
}

/* Failures are rare, so a group is first tried whole, without savepoints. Only if that fails is
 * each write committed by itself. */
static void commit_group(struct write *group)
{
    if (group && group->next) {
        struct error err;
        int r = commit(apply_all, group, &err);
        if (is_outage(r))
            fail_all(group, r, &err);
        if (r >= 0 || is_outage(r))
            return;
    }
    for (struct write *write = group; write; write = write->next) {
        write->result = commit(apply_one, write, &write->err);
        if (is_outage(write->result)) {
            fail_all(write->next, COMMIT_UNREACHED, &write->err);
            return;
        }
    }
}

/* Writes that nobody awaits */

static bool may_postpone(struct write *write)
{
    if (write->result >= 0 || write->err.kind != ERROR_UNAVAILABLE || !backend || !backend->settle)
        return false;
    return postponed_count < MAX_POSTPONED &&
           (is_outage(write->result) || ++write->refusals < MAX_REFUSALS);
}

static void postpone(struct write *write)
{
    write->was_postponed = true;
    write->next = NULL;
    *postponed_end = write;
    postponed_end = &write->next;
    if (!postponed_count++)
        periodic_task_wake(&ticker);
}

/* Returns the postponed writes, followed by `rest`. */
static struct write *take_postponed(struct write *rest)
{
    *postponed_end = rest;
    postponed_end = &postponed;
    postponed_count = 0;
    return TAKE(postponed);
}

static void end_write(struct write *write)
{
    if (write->result < 0)
        log_warning("a record was not stored: %s", write->err.message);
    if (write->release)
        write->release(write->argument);
    free(write);
}

/* Ends or postpones the writes that nobody awaits, and returns the others. */
static struct write *end_unawaited(struct write *group)
{
    struct write *awaited = NULL;
    while (group) {
        struct write *write = group;
        group = write->next;
        if (write->is_awaited) {
            write->next = awaited;
            awaited = write;
            continue;
        }
        bool is_first_try = !write->was_postponed;
        if (may_postpone(write))
            postpone(write);
        else
            end_write(write);
        later_tried += is_first_try;
    }
    return awaited;
}

/* Nothing is written after a commit whose answer was lost until its outcome is known. So writes
 * keep their order, and none of those that were postponed is applied twice. */
static int settle_doubt(struct error *err)
{
    int took_effect = backend->settle(err);
    if (took_effect < 0)
        return took_effect;
    is_in_doubt = false;
    struct write *writes = take_postponed(NULL);
    for (struct write *write = writes; write; write = write->next)
        if (write->result == COMMIT_IN_DOUBT)
            write->result = took_effect ? 0 : COMMIT_UNREACHED;
    (void)end_unawaited(writes);
    return 0;
}

/* Returns the writes that are awaited. */
static struct write *carry_out(struct write *group)
{
    struct error err;
    if (is_in_doubt && settle_doubt(&err) < 0) {
        fail_all(group, COMMIT_UNREACHED, &err);
        return end_unawaited(group);
    }
    if (postponed && backend->is_writable())
        group = take_postponed(group);
    commit_group(group);
    return end_unawaited(group);
}

/* The queue */

/* Commits the queue if the connection is free, and otherwise waits. The caller holds the mutex. */
static void lead_or_wait(void)
{
    if (is_held || acquirers || !queue) {
        (void)pthread_cond_wait(&released, &mutex);
        return;
    }
    struct write *group = TAKE(queue);
    queue_end = &queue;
    is_held = true;
    (void)pthread_mutex_unlock(&mutex);

    struct write *awaited = carry_out(group);

    (void)pthread_mutex_lock(&mutex);
    for (; awaited; awaited = awaited->next)
        awaited->is_done = true;
    is_held = false;
    (void)pthread_cond_broadcast(&released);
}

static void enqueue(struct write *write)
{
    *queue_end = write;
    queue_end = &write->next;
}

int db_write(db_change *change, void *argument, struct error *err)
{
    return db_write_locked(NULL, change, argument, err);
}

int db_write_locked(const char *lock, db_change *change, void *argument, struct error *err)
{
    struct write write = {change, argument, store_is_shared() ? lock : NULL, .is_awaited = true};
    LOCK(&mutex);
    enqueue(&write);
    while (!write.is_done)
        lead_or_wait();
    if (write.result < 0)
        *err = write.err;
    return write.result; /* NOLINT(clang-analyzer-core.StackAddressEscape): it has left the queue */
}

void db_write_later(db_change *change, void *argument, void (*release)(void *argument))
{
    struct write *write = NEW(struct write);
    *write = (struct write){.change = change, .argument = argument, .release = release};
    {
        LOCK(&mutex);
        enqueue(write);
        later_queued++;
    }
    periodic_task_wake(&ticker);
}

static void retry_postponed(void)
{
    if (writer_pause())
        (void)carry_out(NULL);
    writer_resume();
}

void db_flush(void)
{
    if (postponed_count && store_is_writable())
        retry_postponed();
    uint64_t goal = later_queued;
    if (later_tried >= goal)
        return;
    LOCK(&mutex);
    while (later_tried < goal)
        lead_or_wait();
}

bool writer_pause(void)
{
    LOCK(&mutex);
    acquirers++;
    while (is_held)
        (void)pthread_cond_wait(&released, &mutex);
    acquirers--;
    is_held = true;
    return backend != NULL;
}

void writer_resume(void)
{
    LOCK(&mutex);
    is_held = false;
    (void)pthread_cond_broadcast(&released);
}

static int64_t tick(bool was_woken)
{
    db_flush();
    if (postponed_count)
        return deadline_in_ms(RETRY_MS);
    return store_backend()->tidy ? store_backend()->tidy(was_woken) : NEVER;
}

int writer_start(enum store_use use, struct error *err)
{
    (void)writer_pause();
    backend = store_backend();
    writer_resume();
    return use == STORE_SERVE ? periodic_task_start(&ticker, err) : 0;
}

void writer_stop(void)
{
    periodic_task_stop(&ticker);
    db_flush();
    (void)writer_pause();
    backend = NULL;
    is_in_doubt = false;
    (void)end_unawaited(take_postponed(NULL));
    writer_resume();
}
