#include "environments/background.h"
#include "environments/catalog.h"
#include "environments/directories.h"

int environments_start(struct error *err)
{
    auto_strings struct strings in_use = {0};
    int r = directories_open(err);
    if (r >= 0)
        r = catalog_load(&in_use, err);
    if (r < 0) {
        environments_stop();
        return r;
    }
    directories_sweep(&in_use);
    return 0;
}

void environments_stop(void)
{
    catalog_clear();
    background_wait();
    directories_close();
}
