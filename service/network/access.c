#include "network/access.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "keys/keys.h"
#include "network/secrets.h"
#include "sandbox/protocol.h"

static struct strings service_ceiling;

int network_ceiling_load(struct error *err)
{
    strings_free(&service_ceiling);
    for (size_t i = 0; i < config.allow_hosts.count; i++) {
        int r = host_patterns_add(&service_ceiling, config.allow_hosts.items[i], HOST_NAMES,
                                  "--allow-host", err);
        if (r < 0)
            return r;
    }
    /* Each port takes a listener in every sandbox that may use it, and packages take two. */
    enum { MAX_PORTS = UPLINK_MAX_PORTS - 2 };
    int ports[MAX_PORTS];
    size_t count = host_patterns_ports(&service_ceiling, ports, MAX_PORTS);
    if (count > MAX_PORTS)
        return refuse_field(err, "--allow-host", "expected at most %d different ports, got %zu",
                            MAX_PORTS, count);
    return 0;
}

const struct strings *network_service_ceiling(void)
{
    return &service_ceiling;
}

void network_ceiling_of(const char *owner, struct strings *out)
{
    struct caller key;
    auto_strings struct strings narrowing = {0};
    if (!service_ceiling.count || !keys_find_owner(owner, &key, &narrowing))
        return;
    if (narrowing.count)
        host_patterns_intersect(&service_ceiling, &narrowing, out);
    else
        strings_add_all(out, &service_ceiling);
}

void add_pattern_list(struct buffer *out, const struct strings *patterns)
{
    enum { ENOUGH_BYTES = 300 };
    size_t start = out->size, shown = 0;
    for (; shown < patterns->count && out->size - start < ENOUGH_BYTES; shown++)
        buffer_format(out, shown ? ", %s" : "%s", patterns->items[shown]);
    if (shown < patterns->count)
        buffer_format(out, " and %zu more", patterns->count - shown);
}

static int refuse_pattern(const struct strings *ceiling, const char *pattern, const char *field,
                          struct error *err)
{
    auto_buffer struct buffer allowed = {0};
    add_pattern_list(&allowed, ceiling);
    bool is_keys_limit = host_patterns_cover(&service_ceiling, pattern);
    return error_set(err, ERROR_FORBIDDEN, 0, field,
                     "\"%s\" is not allowed for this %s; the operator can add it with `cordon %s "
                     "--allow-host`. You may ask for %s",
                     pattern, is_keys_limit ? "key" : "service",
                     is_keys_limit ? "keys rotate NAME" : "serve",
                     ceiling->count ? allowed.data : "no host");
}

/* Adds those of the secret's hosts that are within the ceiling, of which there must be one. */
static int grant_secret(struct network_access *access, const char *name, const char *owner,
                        const struct strings *ceiling, struct error *err)
{
    if (access->ask == NETWORK_OFF)
        return refuse_field(err, "secrets", "need the network, but `network` is false");
    auto_strings struct strings hosts = {0}, reachable = {0};
    int r = secret_add_hosts(owner, name, &hosts, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND)
        return refuse_field(err, "secrets",
                            "this key has no secret named %s; store it with PUT /secrets/%s", name,
                            name);
    if (r < 0)
        return r;
    host_patterns_intersect(&hosts, ceiling, &reachable);
    if (!reachable.count) {
        auto_free char *field = xformat("secrets.%s", name);
        return refuse_pattern(ceiling, hosts.items[0], field, err);
    }
    for (size_t i = 0; i < reachable.count; i++)
        if (!host_patterns_cover(&access->allow, reachable.items[i]))
            strings_add(&access->allow, reachable.items[i]);
    return 0;
}

int network_access_grant(struct network_access *access, const char *owner, struct error *err)
{
    access->packages = config.allow_packages && access->ask != NETWORK_OFF;
    auto_strings struct strings ceiling = {0};
    if (access->ask == NETWORK_ALL || access->allow.count || access->secrets.count)
        network_ceiling_of(owner, &ceiling);
    if (access->ask == NETWORK_ALL) {
        strings_free(&access->allow);
        strings_add_all(&access->allow, &ceiling);
    }
    for (size_t i = 0; access->ask == NETWORK_LISTED && i < access->allow.count; i++)
        if (!host_patterns_cover(&ceiling, access->allow.items[i]))
            return refuse_pattern(&ceiling, access->allow.items[i], "network.allow", err);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < access->secrets.count; i++)
        r = grant_secret(access, access->secrets.items[i], owner, &ceiling, err);
    return r;
}

bool network_access_is_open(const struct network_access *access)
{
    return access->allow.count || access->packages;
}

void network_access_copy(const struct network_access *from, struct network_access *to)
{
    *to = (struct network_access){.ask = from->ask, .packages = from->packages};
    strings_add_all(&to->allow, &from->allow);
    strings_add_all(&to->secrets, &from->secrets);
}

void network_access_free(struct network_access *access)
{
    strings_free(&access->allow);
    strings_free(&access->secrets);
    *access = (struct network_access){0};
}

json_t *json_of_network_access(const struct network_access *access)
{
    return json_pack("{s:o, s:b}", "allow", json_of_strings(&access->allow), "packages",
                     access->packages);
}
