#include "api/compat/judge0/settings.h"

#include <ctype.h>
#include <math.h>
#include <sys/param.h>

#include "api/compat/judge0/zip.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "languages/language.h"
#include "schema/fields.h"

#define KB_IN_MB (1.0 / 1024)

const struct setting settings[] = {
    {"cpu_time_limit", SETTING_SECONDS, 5, 0, LIMIT_CPU_MS, 1000, true},
    {"cpu_extra_time", SETTING_SECONDS, 1, 0, LIMIT_CPU_MS, 1000},
    {"wall_time_limit", SETTING_SECONDS, 10, 0.001, LIMIT_TIMEOUT_MS, 1000, true},
    {"memory_limit", SETTING_INTEGER, 128000, 2048, LIMIT_MEMORY_MB, KB_IN_MB, true},
    {"stack_limit", SETTING_INTEGER, 64000, 0, LIMIT_MEMORY_MB, KB_IN_MB},
    {"max_processes_and_or_threads", SETTING_INTEGER, 60, 1, LIMIT_PROCESSES, 1, true},
    {"max_file_size", SETTING_INTEGER, 1024, 0, LIMIT_OUTPUT_BYTES, 1024, true},
    {"number_of_runs", SETTING_INTEGER, 1, 1, .max = 1},
    {"redirect_stderr_to_stdout", SETTING_BOOLEAN, .max = true},
    {"enable_network", SETTING_BOOLEAN, .max = true},
    {"enable_per_process_and_thread_time_limit", SETTING_BOOLEAN, .max = false},
    {"enable_per_process_and_thread_memory_limit", SETTING_BOOLEAN, .max = false},
    {0},
};

const struct advice judge0_advice = {
    .limits[LIMIT_MEMORY_MB] = "Raise memory_limit to give it more.",
    .limits[LIMIT_PROCESSES] = "Raise max_processes_and_or_threads to allow more.",
    .topics[ADVICE_HOSTS] = "Set enable_network to reach the hosts that the operator allows.",
    .topics[ADVICE_NETWORK_OFF] = "The submission has not set enable_network.",
    .topics[ADVICE_INPUT] = "Send data in stdin or additional_files.",
};

const struct setting *setting_find(const char *name)
{
    for (const struct setting *setting = settings; setting->name; setting++)
        if (!strcmp(setting->name, name))
            return setting;
    return NULL;
}

static double max_of(const struct setting *setting)
{
    if (!setting->scale)
        return setting->max;
    double max = (double)config.max_limits.of[setting->limit] / setting->scale;
    return setting->kind == SETTING_INTEGER ? floor(max) : max;
}

/* Under a low ceiling, a submission that asks for nothing must still run. */
static double default_of(const struct setting *setting)
{
    return MIN(setting->default_value, max_of(setting));
}

static json_t *json_of_setting(const struct setting *setting, double value)
{
    if (setting->kind == SETTING_BOOLEAN)
        return json_boolean(value != 0);
    return setting->kind == SETTING_SECONDS ? json_real(value) : json_integer((json_int_t)value);
}

bool setting_parse(const json_t *value, double *ret)
{
    struct bytes text = json_bytes(value);
    auto_free char *lower = text.size ? xmemdup(text.data, text.size) : NULL;
    for (size_t i = 0; i < text.size; i++)
        lower[i] = (char)tolower((unsigned char)lower[i]);
    json_auto_t *parsed = lower ? json_loadb(lower, text.size, JSON_DECODE_ANY, NULL) : NULL;
    value = parsed ? parsed : value;
    *ret = json_is_true(value) ? 1 : json_number_value(value);
    return json_is_number(value) || json_is_boolean(value);
}

static int check(const struct setting *setting, const json_t *sent, double *ret, struct error *err)
{
    bool is_valid = setting_parse(sent, ret);
    if (setting->kind == SETTING_BOOLEAN) {
        if (!is_valid || (*ret != 0 && *ret != 1))
            return refuse_value(err, setting->name, "true or false", sent);
        if (*ret > setting->max)
            return refuse_field(err, setting->name,
                                "this option cannot be enabled; a limit covers all of a "
                                "program's processes together");
        return 0;
    }
    if (!is_valid || json_is_boolean(sent))
        return refuse_field(err, setting->name, "is not a number");
    if (*ret < setting->min)
        return refuse_field(err, setting->name, "must be greater than or equal to %.15g",
                            setting->min);
    if (*ret > max_of(setting))
        return refuse_field(err, setting->name, "must be less than or equal to %.15g",
                            max_of(setting));
    return 0;
}

int setting_read(const struct setting *setting, const json_t *submission, json_t *metadata,
                 struct limits *limits, struct error *err)
{
    const json_t *sent = json_member(submission, setting->name);
    double value = default_of(setting);
    /* A form's empty input arrives as an empty string. */
    if (sent && (!json_is_string(sent) || json_string_length(sent))) {
        int r = check(setting, sent, &value, err);
        if (r < 0)
            return r;
        value = setting->kind == SETTING_INTEGER ? floor(value) : value;
        if (value != setting->default_value)
            (void)json_object_set_new(metadata, setting->name, json_of_setting(setting, value));
    }
    if (!setting->is_applied)
        return 0;
    enum limit limit = setting->limit;
    /* Judge0's CPU limit of 0 means none. Memory is rounded up, and time to the nearest ms. */
    double scaled = value * setting->scale;
    int64_t amount = (int64_t)(setting->kind == SETTING_SECONDS ? round(scaled) : ceil(scaled));
    limits->of[limit] = limit == LIMIT_CPU_MS && value == 0 ? config.max_limits.of[limit]
                                                            : MAX(amount, limit_range(limit).min);
    return 0;
}

json_t *setting_show(const struct setting *setting, const json_t *metadata)
{
    double value = 0;
    if (!setting_parse(json_member(metadata, setting->name), &value))
        value = default_of(setting);
    if (setting->kind != SETTING_SECONDS)
        return json_of_setting(setting, value);
    return json_sprintf("%.15g%s", value, value == floor(value) ? ".0" : "");
}

static json_t *names_of_compiled_languages(void)
{
    json_t *names = json_array();
    for (const struct language *language = languages_first(); language; language = language->next)
        if (language_is_installed(language) && language_has_compiler(language))
            (void)json_array_append_new(names, json_string(language->name));
    return names;
}

json_t *settings_config_info(void)
{
    const struct {
        const char *name;
        json_t *value;
    } facts[] = {
        {"maintenance_mode", json_false()},
        {"use_docs_as_homepage", json_false()},
        {"enable_wait_result", json_true()},
        {"enable_compiler_options", json_true()},
        {"allowed_languages_for_compile_options", names_of_compiled_languages()},
        {"enable_command_line_arguments", json_true()},
        {"enable_submission_delete", json_false()},
        {"enable_callbacks", json_boolean(config.allow_callbacks.count)},
        {"callbacks_max_tries", json_integer(CALLBACK_TRIES)},
        {"callbacks_timeout", json_real(CALLBACK_SECONDS)},
        {"enable_additional_files", json_true()},
        {"max_extract_size", json_integer(ZIP_MAX_FILE_KB)},
        {"enable_batched_submissions", json_true()},
        {"max_submission_batch_size", json_integer(MAX_BATCH_SIZE)},
        {"max_queue_size", json_integer(config.queue)},
        {"submission_cache_duration", json_real(0)},
        {"allow_enable_network", json_boolean(config.allow_hosts.count)},
        {"allow_enable_per_process_and_thread_time_limit", json_false()},
        {"allow_enable_per_process_and_thread_memory_limit", json_false()},
    };
    json_t *info = json_object();
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        (void)json_object_set_new(info, facts[i].name, facts[i].value);
    for (const struct setting *setting = settings; setting->name; setting++) {
        (void)json_object_set_new(info, setting->name,
                                  json_of_setting(setting, default_of(setting)));
        auto_free char *max = xformat("max_%s", setting->name);
        if (setting->kind != SETTING_BOOLEAN)
            (void)json_object_set_new(info, max, json_of_setting(setting, max_of(setting)));
    }
    return info;
}
