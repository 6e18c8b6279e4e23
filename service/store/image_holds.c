/* The holds that requests have on images in a shared database. */
#include <stdio.h>

#include "base/cleanup.h"
#include "store/images_shared.h"

/* These holds are over, but the database was away when that was to be stored. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer left_over;

static struct image_hold hold_of(int64_t lease, int64_t number, const char *owner)
{
    struct image_hold hold = {lease, number};
    (void)snprintf(hold.owner, sizeof hold.owner, "%s", owner);
    return hold;
}

struct image_hold image_hold_new(int64_t lease, const char *owner)
{
    static _Atomic int64_t last;
    return hold_of(lease, ++last, owner);
}

int image_hold_write(struct db *db, const struct image *image, struct error *err)
{
    return db_run(db, err, "INSERT INTO image_holds (lease, number, image) VALUES (?, ?, ?)",
                  sql_int(image->hold.lease), sql_int(image->hold.number), sql_int(image->number));
}

static int remove_row(struct db *db, void *argument, struct error *err)
{
    const struct image_hold *hold = argument;
    return db_run(db, err, "DELETE FROM image_holds WHERE lease = ? AND number = ?",
                  sql_int(hold->lease), sql_int(hold->number));
}

void image_hold_end(struct image_hold hold)
{
    struct error ignored;
    if (write_for_owner(hold.owner, remove_row, &hold, &ignored) >= 0)
        return;
    LOCK(&lock);
    buffer_add(&left_over, &hold, sizeof hold);
}

static struct buffer take_left_over(void)
{
    LOCK(&lock);
    struct buffer taken = left_over;
    left_over = (struct buffer){0};
    return taken;
}

int images_end_stale_holds(struct error *err)
{
    auto_buffer struct buffer stale = take_left_over();
    auto_reader struct db *db = db_reader();
    struct rows rows =
        db_query(db, "SELECT lease, image_holds.number, owner FROM image_holds"
                     " JOIN images ON images.number = image WHERE lease_has_ended(lease)");
    while (rows_next(&rows)) {
        struct image_hold hold = hold_of(row_int(&rows, 0), row_int(&rows, 1), row_text(&rows, 2));
        buffer_add(&stale, &hold, sizeof hold);
    }
    int r = rows_check(&rows, err);
    rows_close(&rows);
    db_release(&db);
    /* Each is a change of its own, since deleting its image can take a while. */
    const struct image_hold *holds = (const void *)stale.data;
    for (size_t i = 0; i < stale.size / sizeof *holds; i++)
        image_hold_end(holds[i]);
    return r;
}
