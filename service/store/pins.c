#include "store/pins.h"

#include "base/codec.h"
#include "store/database.h"

enum { HOLDER_DIGITS = 32 };

static char holder[HOLDER_DIGITS + 1];
static bool has_published;

int store_pins_publish(const struct pinned_range *ranges, size_t count, struct error *err)
{
    if (!count && !has_published)
        return 0;
    if (!*holder)
        random_hex(holder, HOLDER_DIGITS);
    json_auto_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        (void)json_array_append_new(list, json_pack("[III]", (json_int_t)ranges[i].batch,
                                                    (json_int_t)ranges[i].unread,
                                                    (json_int_t)ranges[i].end));
    auto_reader struct db *db = db_reader();
    int r = count ? db_run(db, err,
                           "INSERT INTO pins VALUES (?1, ?2, now() + interval '30 seconds')"
                           " ON CONFLICT (holder) DO UPDATE SET ranges = ?2, expires_at = "
                           "excluded.expires_at",
                           sql_text(holder), sql_json(list))
                  : db_run(db, err, "DELETE FROM pins WHERE holder = ? OR expires_at < now()",
                           sql_text(holder));
    has_published = count || r < 0;
    return r < 0 ? r : 0;
}

int store_pins_of_others(struct buffer *ranges, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, "SELECT ranges FROM pins WHERE holder <> ? AND expires_at > now()", sql_text(holder));
    while (rows_next(&rows)) {
        json_auto_t *list = row_json(&rows, 0);
        for (size_t i = 0; i < json_array_size(list); i++) {
            json_int_t batch = 0, unread = 0, end = 0;
            (void)json_unpack(json_array_get(list, i), "[III]", &batch, &unread, &end);
            buffer_add(ranges, &(struct pinned_range){batch, unread, end},
                       sizeof(struct pinned_range));
        }
    }
    return rows_check(&rows, err);
}
