#include "api/http/replicas/languages.h"

#include <errno.h>

#include "api/http/replicas/forwarding.h"
#include "base/json.h"
#include "jobs/locate.h"
#include "languages/language.h"
#include "nodes/nodes.h"

bool choose_for_languages(struct request *request, const json_t *names)
{
    struct peer peer;
    struct error ignored;
    return !request->mark.is_forwarded && forwarding_is_possible(request) &&
           jobs_locate_languages(names, &peer, &ignored) > 0 && forwarding_choose(request, &peer);
}

static bool is_language_refusal(const struct error *err)
{
    const char *dot = strrchr(err->field, '.');
    return err->kind == ERROR_INVALID_REQUEST && !strcmp(dot ? dot + 1 : err->field, "language");
}

static void add_language(json_t *names, const json_t *job, const char *fallback)
{
    const char *name = json_text_member(job, "language");
    (void)json_object_set_new(names, name ? name : fallback, json_true());
}

int pass_on_for_language(struct request *request, const json_t *body, int refusal,
                         struct error *err)
{
    if (!is_language_refusal(err))
        return refusal;
    const json_t *jobs = json_member(body, "jobs");
    const char *shared = json_text_member(json_member(body, "defaults"), "language");
    const char *fallback = shared ? shared : language_default()->name;
    json_auto_t *names = json_object();
    if (!json_array_size(jobs))
        add_language(names, body, fallback);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_language(names, json_array_get(jobs, i), fallback);
    return choose_for_languages(request, names) ? -EREMOTE : refusal;
}

int pass_on_for_protocol(struct request *request, const char *protocol, const json_t *body,
                         int refusal, struct error *err)
{
    const char *name = json_text_member(body, "language");
    if (!name || !is_language_refusal(err))
        return refusal;
    json_auto_t *names = json_object();
    language_names_add(names, protocol, name);
    return choose_for_languages(request, names) ? -EREMOTE : refusal;
}

/* Without the database, this replica's own list will do. */
int locate_most_languages(__attribute__((unused)) struct request *request, struct peer *ret,
                          struct error *err)
{
    return jobs_locate_more_languages(ret, err) > 0;
}
