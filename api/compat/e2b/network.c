/* At E2B everything is open unless it is denied, and what is allowed wins over that. Here "open" is
 * all that the caller's ceiling allows, which by default is nothing. */
#include "api/compat/e2b/network.h"

#include "api/compat/e2b/errors.h"
#include "base/cleanup.h"
#include "base/json.h"

#define EVERYWHERE "0.0.0.0/0"

static bool is_everywhere(const json_t *entry)
{
    return bytes_equal(json_bytes(entry), bytes_of(EVERYWHERE));
}

static bool has_everywhere(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (is_everywhere(json_array_get(list, i)))
            return true;
    return false;
}

static int refuse_unsupported(struct fields rules, struct error *err)
{
    static const char *const features[][2] = {
        {"rules", "rules that rewrite headers; use its secrets instead"},
        {"dnsServers", "other resolvers; the operator can use --resolve"},
        {"egressProxy", "a proxy for one sandbox; the operator can set https_proxy"},
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const json_t *value = json_member(rules.object, features[i][0]);
        if (json_object_size(value) || json_array_size(value) || json_string_length(value))
            return e2b_refuse_feature(err, field_name(rules, features[i][0]).text, features[i][1]);
    }
    return 0;
}

int e2b_read_network(struct fields top, struct fields rules, struct network_access *ret,
                     struct error *err)
{
    bool is_open = true;
    json_t *allowed = NULL, *denied = NULL;
    int r = refuse_unsupported(rules, err);
    if (r >= 0)
        r = field_boolean(top, "allow_internet_access", &is_open, err);
    if (r >= 0)
        r = field_array(rules, "allowOut", &allowed, err);
    if (r >= 0)
        r = field_array(rules, "denyOut", &denied, err);
    if (r < 0)
        return r;

    *ret = (struct network_access){NETWORK_ALL};
    if (has_everywhere(allowed))
        return 0;
    if (!is_open || has_everywhere(denied)) {
        ret->ask = json_array_size(allowed) ? NETWORK_LISTED : NETWORK_OFF;
        return field_host_patterns(rules, "allowOut", &ret->allow, err);
    }
    /* To ignore either list would leave open what the caller means to close. */
    if (json_array_size(allowed))
        return refuse_field(err, field_name(rules, "allowOut").text,
                            "restricts nothing unless denyOut has \"" EVERYWHERE "\"");
    if (json_array_size(denied) && network_service_ceiling()->count)
        return e2b_refuse_feature(err, field_name(rules, "denyOut").text,
                                  "denying single addresses; deny \"" EVERYWHERE
                                  "\", and list names in allowOut");
    return 0;
}

void e2b_describe_network(const struct network_access *access, json_t *sandbox)
{
    bool is_open = access->ask == NETWORK_ALL && access->allow.count;
    (void)json_object_set_new(sandbox, "allowInternetAccess", json_boolean(is_open));
    if (is_open || !access->allow.count)
        return;
    (void)json_object_set_new(sandbox, "network",
                              json_pack("{s:o, s:[s]}", "allowOut", json_of_strings(&access->allow),
                                        "denyOut", EVERYWHERE));
}
