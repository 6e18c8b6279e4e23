#include "keys/manage.h"

#include <ctype.h>

#include "base/clock.h"
#include "keys/secret.h"
#include "store/key_records.h"

int key_name_check(const char *name, struct error *err)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (size && name[size] && strchr("._@-", name[size])))
        size++;
    if (!size || size >= OWNER_SIZE || name[size])
        return refuse_field(err, "NAME",
                            "expected a letter or digit, then up to %d more of those or of"
                            " \"._@-\", got \"%s\"",
                            OWNER_SIZE - 2, name);
    return 0;
}

int key_create(const char *name, const char *secret, const struct key_settings *settings,
               struct error *err)
{
    int r = key_name_check(name, err);
    if (r < 0)
        return r;
    char digest[SHA256_HEX_SIZE];
    secret_digest(secret, digest);
    bool has_mode = settings->analysis != ANALYSIS_OF_SERVICE;
    struct key_record record = {
        .name = name,
        .digest = digest,
        .role = role_names[settings->role],
        .analysis = has_mode ? analysis_mode_names[settings->analysis] : NULL,
        .max_running = settings->max_running,
        .max_rate = settings->max_rate,
        .created_at = wall_us(),
    };
    return key_records_add(&record, err);
}
