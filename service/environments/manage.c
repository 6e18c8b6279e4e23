#include "environments/background.h"
#include "environments/directories.h"
#include "environments/registry.h"

int environments_start(struct error *err)
{
    auto_strings struct strings in_use = {0};
    int r = directories_open(err);
    if (r >= 0)
        r = registry_load(&in_use, err);
    if (r < 0) {
        environments_stop();
        return r;
    }
    directories_sweep(&in_use);
    return 0;
}

void environments_stop(void)
{
    registry_clear();
    background_wait();
    directories_close();
}
