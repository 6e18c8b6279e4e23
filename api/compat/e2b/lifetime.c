#include "api/compat/e2b/lifetime.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/json.h"
#include "schema/request.h"

enum { DEFAULT_TIMEOUT_S = 300, MAX_TIMEOUT_S = MAX_SESSION_IDLE_MS / 1000, DAY_S = 24 * 60 * 60 };

/* It is the most that --retain-days can be, and stands for ever. */
#define CENTURY_S ((int64_t)36500 * DAY_S)

int e2b_read_timeout(struct fields fields, int64_t *ret_ms, struct error *err)
{
    int64_t seconds = DEFAULT_TIMEOUT_S;
    int r = field_integer(fields, "timeout", 0, MAX_TIMEOUT_S, &seconds, err);
    if (r >= 0)
        *ret_ms = MAX(seconds * 1000, 1); /* To a session, 0 would mean no end at all. */
    return r;
}

static int64_t longest_retention_s(void)
{
    return config.retain_days * DAY_S;
}

int e2b_read_retention(struct fields fields, int64_t *ret_ms, struct error *err)
{
    static const char name[] = "pausedRetentionSeconds";
    bool is_for_ever = json_is_null(json_object_get(fields.object, name));
    int64_t seconds = is_for_ever ? CENTURY_S : longest_retention_s();
    int r = field_integer(fields, name, 1, CENTURY_S, &seconds, err);
    if (r < 0)
        return r;
    if (seconds > longest_retention_s())
        return refuse_field(err, name,
                            "this service keeps a paused sandbox for at most %" PRId64
                            " seconds, which its operator sets with --retain-days",
                            longest_retention_s());
    *ret_ms = seconds * 1000;
    return 0;
}

int e2b_read_lifetime(struct fields fields, struct lifetime *ret, struct error *err)
{
    bool pauses = false, keeps_memory = true;
    json_t *resume = NULL;
    int r = e2b_read_timeout(fields, &ret->ms, err);
    if (r >= 0)
        r = e2b_read_retention(fields, &ret->retention_ms, err);
    if (r >= 0)
        r = field_boolean(fields, "autoPause", &pauses, err);
    if (r >= 0)
        r = field_boolean(fields, "autoPauseMemory", &keeps_memory, err);
    if (r >= 0)
        r = field_object(fields, "autoResume", &resume, err);
    if (r >= 0)
        r = field_boolean((struct fields){resume, "autoResume"}, "enabled", &ret->resumes_on_use,
                          err);
    if (r < 0)
        return r;
    if (pauses)
        ret->on_expiry = keeps_memory ? ON_EXPIRY_SUSPEND : ON_EXPIRY_SUSPEND_FILES;
    if (ret->resumes_on_use && ret->on_expiry != ON_EXPIRY_SUSPEND)
        return refuse_field(err, "autoResume", "needs autoPause, with memory");
    ret->renewed_ms = MAX(ret->ms, DEFAULT_TIMEOUT_S * (int64_t)1000);
    return 0;
}

void e2b_describe_lifetime(const struct session_info *info, json_t *sandbox)
{
    const struct lifetime *lifetime = &info->lifetime;
    int64_t retention_s = MIN(lifetime->retention_ms / 1000, longest_retention_s());
    bool is_for_ever = retention_s == CENTURY_S;
    int64_t deleted_at =
        info->is_suspended && !is_for_ever ? info->expires_at + retention_s * 1000000 : 0;
    (void)json_object_update_new(
        sandbox, json_pack("{s:s, s:o, s:o, s:o, s:{s:s, s:b}}", "state",
                           info->is_suspended ? "paused" : "running", "endAt",
                           json_of_time(info->expires_at), "pausedRetentionSeconds",
                           is_for_ever ? json_null() : json_integer(retention_s), "expiresAt",
                           json_of_time(deleted_at), "lifecycle", "onTimeout",
                           lifetime->on_expiry == ON_EXPIRY_END ? "kill" : "pause", "autoResume",
                           lifetime->resumes_on_use));
    if (info->is_suspended)
        (void)json_object_set_new(sandbox, "pauseMode",
                                  json_string(info->is_files_only ? "filesystem" : "full"));
}
