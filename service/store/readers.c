/* The pool of reading connections. */
#include "base/cleanup.h"
#include "store/backend.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
/* This is a stack, so that a quiet service keeps using the connection whose cache is warm. */
static struct db *idle[READERS];
static size_t idle_count;

/* A thread that asks again gets the connection that it has. If each waited for a second one, they
 * could deadlock. */
static _Thread_local struct db *borrowed;
static _Thread_local int borrow_count;

void readers_add(struct db *db)
{
    LOCK(&mutex);
    idle[idle_count++] = db;
    (void)pthread_cond_signal(&returned);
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
    if (borrowed->operations->release)
        borrowed->operations->release(borrowed);
    readers_add(borrowed);
}
