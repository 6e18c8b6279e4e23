#include "store/store.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "store/backend.h"
#include "store/layout.h"
#include "store/seal.h"
#include "store/writer.h"

bool store_is_shared(void)
{
    return config.database_url != NULL;
}

const struct backend *store_backend(void)
{
    return store_is_shared() ? &postgresql_backend : &sqlite_backend;
}

int store_open(enum store_use use, struct error *err)
{
    int r = store_backend()->open(use, err);
    if (r >= 0)
        r = writer_start(use, err);
    if (r >= 0 && use == STORE_SERVE)
        r = store_backend()->serve(err);
    if (r < 0)
        store_close();
    return r < 0 ? r : 0;
}

void store_close(void)
{
    writer_stop();
    store_backend()->close();
    seal_stop();
}

bool store_is_writable(void)
{
    return store_backend()->is_writable();
}

void store_sync(void)
{
    if (store_backend()->sync)
        store_backend()->sync();
}

int64_t store_cutoff(int64_t days)
{
    static const int64_t day_us = INT64_C(86400) * 1000 * 1000;
    return wall_us() - days * day_us;
}

int store_choose(struct error *err)
{
    bool is_named = config.data_dir != NULL;
    int r = config_complete_data_dir(err);
    if (r < 0 || !is_named || !store_is_shared())
        return r;
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    if (access(path, F_OK) < 0)
        return 0;
    return refuse(err, ERROR_INVALID_REQUEST,
                  "--data-dir %s holds a single host's keys and jobs, but CORDON_DATABASE_URL names"
                  " a database too; leave out the one that you do not mean",
                  config.data_dir);
}

int store_check_exists(struct error *err)
{
    return store_backend()->check_exists(err);
}
