/* The field `network`: true, false, or {"allow": [PATTERN, …]}. And `secrets`: [NAME, …]. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "network/secrets.h"
#include "schema/field_types.h"

int field_host_patterns(struct fields fields, const char *name, struct strings *patterns,
                        struct error *err)
{
    struct field_name list = field_name(fields, name);
    json_t *array = NULL;
    int r = field_array(fields, name, &array, err);
    if (r >= 0)
        r = expect_count(json_array_size(array), NETWORK_MAX_PATTERNS, "hosts", list.text, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(array); i++) {
        struct field_name element = field_element(list.text, i);
        const json_t *text = json_array_get(array, i);
        r = expect_text(text, element.text, err);
        if (r >= 0)
            r = host_patterns_add(patterns, json_string_value(text), HOST_NAMES, element.text, err);
    }
    return r;
}

static int read_network(struct field_value value, struct fields from, struct error *err)
{
    static const char *const members[] = {"allow", NULL};
    struct network_access *access = value.member;
    const json_t *given = json_member(from.object, value.field->name);
    if (!given)
        return 0;
    network_access_free(access);
    if (json_is_boolean(given)) {
        access->ask = json_is_true(given) ? NETWORK_ALL : NETWORK_OFF;
        return 0;
    }
    if (!json_is_object(given))
        return refuse_value(err, value.field->name,
                            "true, false or an object such as {\"allow\": [\"api.example.com\"]}",
                            given);
    struct fields inner = {given, value.field->name};
    int r = fields_check(inner, members, err);
    return r < 0 ? r : field_host_patterns(inner, "allow", &access->allow, err);
}

json_t *network_field_of(const struct network_access *access)
{
    return access->ask == NETWORK_LISTED
               ? json_pack("{s:o}", "allow", json_of_strings(&access->allow))
               : json_boolean(access->ask == NETWORK_ALL);
}

static void show_network(struct field_value value, json_t *body)
{
    (void)json_object_set_new(body, value.field->name, network_field_of(value.member));
}

static void free_network(void *member)
{
    network_access_free(member);
}

static json_t *list_from_query(json_t *text)
{
    json_t *items = json_array();
    auto_free char *list = xstrdup(json_string_value(text));
    for (char *rest = NULL, *one = strtok_r(list, ", ", &rest); one;
         one = strtok_r(NULL, ", ", &rest))
        (void)json_array_append_new(items, json_of_text(one));
    return items;
}

/* A query has a boolean, or patterns with commas between them. */
static json_t *network_from_query(json_t *text)
{
    json_t *boolean = boolean_type.from_query(text);
    if (json_is_boolean(boolean))
        return boolean;
    json_decref(boolean);
    return json_pack("{s:o}", "allow", list_from_query(text));
}

const struct field_type network_type = {.read = read_network,
                                        .show = show_network,
                                        .free = free_network,
                                        .from_query = network_from_query};

/* A refusal quotes nothing, since people will try to put values here. */
static int read_secrets(struct field_value value, struct fields from, struct error *err)
{
    static const char advice[] = "store the value with PUT /secrets/NAME, and give only the name";
    const char *field = value.field->name;
    const json_t *names = json_member(from.object, field);
    if (names && !json_is_array(names))
        return refuse_field(err, field, "expected a list such as [\"GITHUB_TOKEN\"]; %s", advice);
    int r = expect_count(json_array_size(names), MAX_SECRETS_IN_USE, "secrets", field, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(names); i++) {
        struct bytes name = json_bytes(json_array_get(names, i));
        if (strlen(name.data) != name.size || !is_secret_name(name.data))
            return refuse_field(err, field_element(field, i).text, "is not a secret's name; %s",
                                advice);
        if (!strings_contain(value.member, name.data))
            strings_add(value.member, name.data);
    }
    return r;
}

static void show_secrets(struct field_value value, json_t *body)
{
    (void)json_object_set_new(body, value.field->name, json_of_strings(value.member));
}

static void free_secrets(void *member)
{
    strings_free(member);
}

const struct field_type secrets_type = {.read = read_secrets,
                                        .show = show_secrets,
                                        .free = free_secrets,
                                        .from_query = list_from_query};
