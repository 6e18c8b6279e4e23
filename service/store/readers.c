/* The pool of reading connections. */
#include "base/cleanup.h"
#include "store/connection.h"

enum { READERS = 4 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
/* A stack, so that a quiet service keeps using the one whose cache is warm. */
static struct db *idle[READERS];
static size_t idle_count;

/* Threads that each waited for a second connection could wait for ever. */
static _Thread_local struct db *borrowed;
static _Thread_local int borrow_count;

int readers_start(const char *path, struct error *err)
{
    while (idle_count < READERS) {
        int r = db_connect(path, &idle[idle_count], err);
        if (r >= 0)
            r = db_script(idle[idle_count++], "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY",
                          err);
        if (r < 0)
            return r;
    }
    return 0;
}

void readers_stop(void)
{
    LOCK(&mutex);
    while (idle_count)
        db_disconnect(&idle[--idle_count]);
}

struct db *db_reader(void)
{
    if (borrow_count++)
        return borrowed;
    LOCK(&mutex);
    while (!idle_count)
        (void)pthread_cond_wait(&returned, &mutex);
    borrowed = idle[--idle_count];
    return borrowed;
}

void db_release(struct db **db)
{
    if (!TAKE(*db) || --borrow_count)
        return;
    LOCK(&mutex);
    idle[idle_count++] = borrowed;
    (void)pthread_cond_signal(&returned);
}
