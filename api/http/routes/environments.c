/* /environments: named sets of Python packages. */
#include <sys/param.h>

#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "api/http/server/phase.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "environments/environments.h"
#include "environments/requirement.h"
#include "schema/fields.h"

/* A refusal does not quote the requirement, because a URL may hold a password. */
static int check_requirement(const json_t *packages, size_t index, struct error *err)
{
    const json_t *requirement = json_array_get(packages, index);
    struct field_name field = field_element("packages", index);
    if (!json_is_string(requirement))
        return expect_text(requirement, field.text, err);
    const char *fault = requirement_fault(json_bytes(requirement));
    return fault ? refuse_field(err, field.text, "%s", fault) : 0;
}

/* The list is borrowed from `body`. */
static int read_packages(const json_t *body, json_t **packages, struct error *err)
{
    static const char *const known[] = {"packages", NULL};
    const struct fields fields = {body};
    int r = fields_check(fields, known, err);
    if (r >= 0)
        r = field_require(fields, "packages", err);
    if (r >= 0)
        r = field_array(fields, "packages", packages, err);
    if (r >= 0 && json_array_size(*packages) > MAX_REQUIREMENTS)
        return refuse_field(err, "packages", "expected at most %d, got %zu", MAX_REQUIREMENTS,
                            json_array_size(*packages));
    for (size_t i = 0; r >= 0 && i < json_array_size(*packages); i++)
        r = check_requirement(*packages, i, err);
    return r;
}

static int put_environment(struct request *request, struct error *err)
{
    const char *name = request_capture(request, "name");
    if (!is_environment_name(name))
        return refuse_field(err, "name",
                            "expected up to %d letters, digits, \".\", \"_\" and \"-\", starting "
                            "with a letter or a digit",
                            ENVIRONMENT_NAME_MAX_BYTES);
    if (phase_now() != PHASE_SERVING)
        return refuse(err, ERROR_UNAVAILABLE, "The service is stopping, and starts no build");

    json_auto_t *body = NULL;
    json_t *packages = NULL, *environment = NULL;
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = read_packages(body, &packages, err);
    if (r >= 0)
        r = environments_put(name, packages, &environment, err);
    if (r < 0)
        return r;
    auto_free char *location = xformat("/environments/%s", name);
    respond_header(request, "Location", location);
    return respond_json(request, 202, environment);
}

static void await_build(struct request *request, const char *name, int64_t deadline)
{
    while (!environments_await(name, MIN(deadline, deadline_in_ms(HANGUP_CHECK_MS))))
        if (now_us() >= deadline || phase_now() != PHASE_SERVING || request_is_abandoned(request))
            return;
}

static int get_environment(struct request *request, struct error *err)
{
    const char *name = request_capture(request, "name");
    int64_t deadline = 0;
    int r = query_deadline(request, &deadline, err);
    if (r < 0)
        return r;
    await_build(request, name, deadline);
    json_t *environment = NULL;
    r = environments_describe(name, &environment, err);
    return r < 0 ? r : respond_json(request, 200, environment);
}

static int list_environments(struct request *request, struct error *err)
{
    json_t *all = NULL;
    int r = environments_describe_all(&all, err);
    return r < 0 ? r : respond_with_page_of(request, all, err);
}

static int delete_environment(struct request *request, struct error *err)
{
    int r = environments_delete(request_capture(request, "name"), err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"GET", "/environments", ACCESS_KEY, list_environments, PARAMETERS("limit", "cursor")},
    {"GET", "/environments/{name}", ACCESS_KEY, get_environment, PARAMETERS("wait_ms")},
    {"PUT", "/environments/{name}", ACCESS_ADMIN, put_environment},
    {"DELETE", "/environments/{name}", ACCESS_ADMIN, delete_environment},
};
ROUTES(routes, native_protocol);
