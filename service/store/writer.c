/* Group commit with no thread of its own. A write joins the queue; if nobody holds the connection,
 * its caller takes it and commits the whole queue. Writes that arrive meanwhile form the next
 * group. So a lone write costs no hand-off, and many at once share a commit. */
#include "store/writer.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "store/upkeep.h"

struct write {
    db_change *change;
    void *argument;
    bool is_awaited; /* if so it lives on its caller's stack, and otherwise on the heap */
    void (*release)(void *argument);
    bool is_done;
    int result;
    struct error err;
    struct write *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static struct db *connection;
static bool is_held;
static int acquirers; /* they go first, or steady writes would put off checkpoints for ever */
static struct write *queue, **queue_end = &queue;
/* Writes that nobody awaits: how many were ever queued, and how many of those have ended. */
static _Atomic uint64_t later_queued, later_ended;

static int apply_one(struct db *db, void *argument, struct error *err)
{
    struct write *write = argument;
    write->result = write->change(db, write->argument, err);
    return write->result;
}

static int apply_all(struct db *db, void *group, struct error *err)
{
    int r = 0;
    for (struct write *write = group; write && r >= 0; write = write->next)
        r = apply_one(db, write, err);
    return r;
}

static int commit(db_change *apply, struct write *first, struct error *err)
{
    if (!connection)
        return refuse(err, ERROR_UNAVAILABLE, "the service is stopping");
    return upkeep_transact(connection, apply, first, err);
}

/* Failures are rare, so a group is tried whole, without savepoints, and only then write by write.
 */
static void commit_group(struct write *group)
{
    if (group->next && commit(apply_all, group, &group->err) >= 0)
        return;
    for (struct write *write = group; write; write = write->next)
        write->result = commit(apply_one, write, &write->err);
}

/* Ends the writes that nobody awaits, and returns the others. */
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
        if (write->result < 0)
            log_warning("a record was not stored: %s", write->err.message);
        if (write->release)
            write->release(write->argument);
        free(write);
        later_ended++;
    }
    return awaited;
}

/* With the mutex held: commits the queue if the connection is free, and otherwise waits a turn. */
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

    commit_group(group);
    struct write *awaited = end_unawaited(group);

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
    struct write write = {.change = change, .argument = argument, .is_awaited = true};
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
    upkeep_wake();
}

void db_flush(void)
{
    uint64_t goal = later_queued;
    if (later_ended >= goal)
        return;
    LOCK(&mutex);
    while (later_ended < goal)
        lead_or_wait();
}

struct db *writer_acquire(void)
{
    LOCK(&mutex);
    acquirers++;
    while (is_held)
        (void)pthread_cond_wait(&released, &mutex);
    acquirers--;
    is_held = true;
    return connection;
}

void writer_release(void)
{
    LOCK(&mutex);
    is_held = false;
    (void)pthread_cond_broadcast(&released);
}

static void set_connection(struct db *db)
{
    (void)writer_acquire();
    connection = db;
    writer_release();
}

void writer_start(struct db *db)
{
    set_connection(db);
}

void writer_stop(void)
{
    db_flush();
    set_connection(NULL);
}
