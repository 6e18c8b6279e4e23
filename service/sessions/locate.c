#include "sessions/locate.h"

#include "base/alloc.h"
#include "base/codec.h"
#include "sessions/handover.h"
#include "sessions/registry.h"
#include "store/ports.h"
#include "store/session_claims.h"
#include "store/store.h"

static bool has_languages(const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const struct language *language =
            language_find(json_string_value(json_array_get(names, i)));
        if (!language || !language_is_installed(language))
            return false;
    }
    return true;
}

int sessions_locate(const char *id, struct peer *ret, struct error *err)
{
    if (!store_is_shared())
        return 0;
    auto_session struct session *session = registry_find_session(id);
    if (session && session->is_claimed)
        return 0;
    auto_claim struct session_claim claim = {0};
    int r = store_session_find_claim(id, &claim, err);
    /* If no replica has its languages, it still resumes here, so that its files can be reached. */
    if (r >= 0 && !claim.lease && !has_languages(claim.languages) &&
        (r = store_session_refuse(id, nodes_lease().id, err)) >= 0)
        r = store_session_find_claim(id, &claim, err);
    if (r < 0 || !claim.is_live)
        return r;
    return claim.lease ? nodes_find_by_lease(claim.lease, ret, err)
                       : sessions_find_successor(claim.refused_by, ret, err);
}

int sessions_locate_port(const char *label, struct peer *ret, struct error *err)
{
    if (!store_is_shared())
        return 0;
    char digest[SHA256_HEX_SIZE];
    struct port_record record;
    sha256_hex(bytes_of(label), digest);
    int r = store_ports_find(digest, &record, err);
    return r <= 0 ? r : sessions_locate(record.session_id, ret, err);
}

int sessions_read_secret(const char *id, char **ret, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = sessions_look_at(id, &session, err);
    if (r <= 0)
        return r < 0 ? r : refuse(err, ERROR_NOT_FOUND, "There is no session \"%.100s\".", id);
    *ret = xstrdup(session->secret);
    return 0;
}
