/* Notifications wake the replicas of a shared store. They are hints: one can be lost, so whatever
 * waits for one must also poll, slowly. With SQLite these functions do nothing. */
#pragma once

#include "base/error.h"

struct db;

/* Inside a change, has every replica, this one included, notified once the change is committed.
 * `topic` is one word, and `detail` is a short text such as an id, or "". The database commits
 * transactions that notify one at a time, so a synchronous job should send none. */
int db_notify(struct db *db, const char *topic, const char *detail, struct error *err);

/* Does that as a change of its own. */
int notifications_send(const char *topic, const char *detail, struct error *err);
/* Does the same without waiting, so a subscriber may call it. */
void notifications_send_later(const char *topic, const char *detail);

struct subscription {
    const char *topic;
    /* It runs on the one listening thread, so it should only wake another. `detail` is NULL when
     * notifications may have been missed, as after a reconnect. */
    void (*on_notified)(const char *detail);
    struct subscription *next;
};

/* Borrows the subscription until notifications_unsubscribe(). */
void notifications_subscribe(struct subscription *subscription);
/* Waits for a call in progress. It accepts a subscription that was never made. */
void notifications_unsubscribe(struct subscription *subscription);

/* Calls the subscribers of `topic`, or all of them if it is NULL. It is for the listener. */
void notifications_deliver(const char *topic, const char *detail);
