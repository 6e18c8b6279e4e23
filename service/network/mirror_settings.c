#include "network/mirror_settings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/metrics.h"
#include "sandbox/template.h"
#include "store/layout.h"

static char *cache_directory;
static int counts_fd = -1;
static const struct mirror_counts *_Atomic counts;

static int64_t read_requests(int result)
{
    return counts ? counts->requests[result] : 0;
}

static int64_t read_cache_bytes(__attribute__((unused)) int series)
{
    return counts ? counts->cache_bytes : 0;
}

static const char *const result_names[MIRROR_RESULT_COUNT + 1] = {
    [MIRROR_PAGE] = "page",       [MIRROR_CACHED] = "cached",   [MIRROR_DOWNLOADED] = "downloaded",
    [MIRROR_MISSING] = "missing", [MIRROR_REFUSED] = "refused", [MIRROR_FAILED] = "failed",
};

METRIC(requests, .name = "cordon_package_requests_total",
       .help = "Requests to the package mirror, by how they were answered", .type = METRIC_COUNTER,
       .label = "result", .values = result_names, .read = read_requests);
METRIC(cache_bytes, .name = "cordon_package_cache_bytes",
       .help = "The size of the package mirror's cache", .type = METRIC_GAUGE,
       .read = read_cache_bytes);

int mirror_cache_create(struct error *err)
{
    if (!config.allow_packages)
        return 0;
    auto_free char *path = xformat("%s/" PACKAGE_CACHE_DIRECTORY, config.data_dir);
    if ((mkdir(path, PRIVATE_DIRECTORY_MODE) < 0 && errno != EEXIST) ||
        (geteuid() == 0 && chown(path, sandbox_host_uid(), sandbox_host_gid()) < 0))
        return fail(err, errno, "cannot create the package cache %s: %m", path);
    cache_directory = TAKE(path);
    return 0;
}

static int open_counts(struct error *err)
{
    int fd = shared_file("mirror", sizeof *counts);
    void *mapped = fd < 0 ? MAP_FAILED : mmap(NULL, sizeof *counts, PROT_READ, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return fail(err, errno, "cannot make the file for the mirror's counts: %m");
    counts_fd = fd;
    counts = mapped;
    return 0;
}

int mirror_settings_read(struct gateway_settings *settings, struct error *err)
{
    const char *proxy = getenv("http_proxy") ? getenv("http_proxy") : getenv("HTTP_PROXY");
    settings->http_proxy = proxy ? proxy : "";
    settings->cache_directory = cache_directory ? cache_directory : "";
    settings->cache_bytes = config.package_cache_mb * MIB;
    int r = counts ? 0 : open_counts(err);
    return r < 0 || !config.allow_packages ? r : indexes_read(&settings->indexes, err);
}

int mirror_counts_fd(void)
{
    return counts_fd;
}
