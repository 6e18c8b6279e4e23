#include "store/notifications.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/database.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct subscription *subscriptions;

/* All topics share one channel, so subscribing needs no word with the server. */
int db_notify(struct db *db, const char *topic, const char *detail, struct error *err)
{
    if (!store_is_shared())
        return 0;
    int r = db_run(db, err, "SELECT pg_notify('cordon', ? || ' ' || ?)", sql_text(topic),
                   sql_text(detail));
    return r < 0 ? r : 0;
}

static int notify(struct db *db, void *argument, struct error *err)
{
    const char *const *words = argument;
    return db_notify(db, words[0], words[1], err);
}

int notifications_send(const char *topic, const char *detail, struct error *err)
{
    const char *words[] = {topic, detail};
    return store_is_shared() ? db_write(notify, (void *)words, err) : 0;
}

static void free_words(void *argument)
{
    char **words = argument;
    free(words[0]);
    free(words[1]);
    free(argument);
}

void notifications_send_later(const char *topic, const char *detail)
{
    if (!store_is_shared())
        return;
    char **words = (char **)xcalloc(2, sizeof *words);
    words[0] = xstrdup(topic);
    words[1] = xstrdup(detail);
    db_write_later(notify, (void *)words, free_words);
}

void notifications_subscribe(struct subscription *subscription)
{
    LOCK(&mutex);
    subscription->next = subscriptions;
    subscriptions = subscription;
}

void notifications_unsubscribe(struct subscription *subscription)
{
    LOCK(&mutex);
    struct subscription **link = &subscriptions;
    while (*link && *link != subscription)
        link = &(*link)->next;
    if (*link)
        *link = subscription->next;
}

void notifications_deliver(const char *topic, const char *detail)
{
    LOCK(&mutex);
    for (const struct subscription *each = subscriptions; each; each = each->next)
        if (!topic || !strcmp(each->topic, topic))
            each->on_notified(detail);
}
