/* /secrets: values that programs can send to certain hosts, and cannot read. No answer and no
 * refusal here quotes a value. */
#include "network/secrets.h"

#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "network/gateway/http_headers.h"
#include "schema/fields.h"
#include "store/secrets.h"

enum { MAX_VALUE_BYTES = 8192, MAX_HOSTS = 32, MAX_HEADERS = 16, MAX_HEADER_NAME_BYTES = 128 };

/* The value is borrowed from the body. */
static int read_value(const json_t *body, struct bytes *ret, struct error *err)
{
    const json_t *given = json_member(body, "value");
    /* A host would drop white space at the ends too, and a value from a file often has some. */
    struct bytes value = bytes_trim(utf8_without_bom(json_bytes(given)));
    if (!json_is_string(given))
        return refuse_field(err, "value", given ? "expected a string" : "is required");
    if (!value.size || value.size > MAX_VALUE_BYTES)
        return refuse_field(err, "value", "expected 1 to %d bytes, got %zu", MAX_VALUE_BYTES,
                            value.size);
    if (!is_header_value(value))
        return refuse_field(err, "value",
                            "has a line break or another control character, so it cannot go in an "
                            "HTTP header");
    *ret = value;
    return 0;
}

static int add_host(struct strings *hosts, const char *text, const char *field, struct error *err)
{
    int r = host_patterns_add(hosts, text, HOST_NAMES, field, err);
    const char *added = r < 0 ? "" : hosts->items[hosts->count - 1];
    if (added[0] == '*' && added[1] != '.')
        return refuse_field(err, field, "* would let a program send the value to anyone");
    return r;
}

static int add_header(struct strings *headers, const char *name, const char *field,
                      struct error *err)
{
    if (!is_http_token(bytes_of(name)) || strlen(name) > MAX_HEADER_NAME_BYTES)
        return refuse_field(err, field, "expected only a header's name, such as X-API-Key");
    if (is_hop_header(name) || header_is(name, "Host"))
        return refuse_field(err, field, "%s cannot carry a secret", name);
    strings_add(headers, name);
    return 0;
}

struct list_field {
    const char *name;
    size_t max;
    int (*add)(struct strings *list, const char *text, const char *field, struct error *err);
};

/* An absent field leaves `*list` as it was. */
static int read_list(const json_t *body, struct list_field field, json_t **list, struct error *err)
{
    json_t *given = NULL;
    int r = field_array((struct fields){body}, field.name, &given, err);
    if (r < 0 || !given)
        return r;
    if (!json_array_size(given))
        return refuse_field(err, field.name, "expected at least one");
    r = expect_count(json_array_size(given), field.max, field.name, field.name, err);
    auto_strings struct strings texts = {0};
    for (size_t i = 0; r >= 0 && i < json_array_size(given); i++) {
        const json_t *item = json_array_get(given, i);
        struct field_name element = field_element(field.name, i);
        if ((r = expect_text(item, element.text, err)) >= 0)
            r = field.add(&texts, json_string_value(item), element.text, err);
    }
    json_decref(*list);
    *list = json_of_strings(&texts);
    return r;
}

static int save_secret(const json_t *body, const char *owner, const char *name, json_t **ret,
                       struct error *err)
{
    static const char *const known[] = {"value", "hosts", "headers", NULL};
    struct bytes value = {0};
    json_auto_t *hosts = NULL;
    json_auto_t *headers = json_pack("[sss]", "Authorization", "X-API-Key", "Api-Key");
    int r = fields_check((struct fields){body}, known, err);
    if (r >= 0)
        r = read_value(body, &value, err);
    if (r >= 0)
        r = field_require((struct fields){body}, "hosts", err);
    if (r >= 0)
        r = read_list(body, (struct list_field){"hosts", MAX_HOSTS, add_host}, &hosts, err);
    if (r >= 0)
        r = read_list(body, (struct list_field){"headers", MAX_HEADERS, add_header}, &headers, err);
    if (r < 0)
        return r;
    return secret_records_save(&(struct secret_record){owner, name, value, hosts, headers}, ret,
                               err);
}

static int put_secret(struct request *request, struct error *err)
{
    const char *name = request_capture(request, "name");
    if (!is_secret_name(name))
        return refuse_field(err, "name",
                            "expected a variable's name: up to %d letters, digits and \"_\", not "
                            "starting with a digit",
                            SECRET_NAME_MAX);
    json_auto_t *body = NULL;
    int r = body_object(request, &body, err);
    /* The parser's own message quotes the text near the fault. */
    if (r < 0 && err->kind == ERROR_INVALID_JSON)
        return refuse(err, ERROR_INVALID_JSON,
                      "The body must be a JSON object, such as {\"value\": \"…\", \"hosts\": "
                      "[\"api.example.com\"]}, with any quote or backslash in the value escaped");
    json_t *secret = NULL;
    if (r >= 0)
        r = save_secret(body, request->caller.owner, name, &secret, err);
    if (r < 0)
        return r;
    gateway_reload_secrets(request->caller.owner);
    return respond_json(request, 200, secret);
}

static int get_secret(struct request *request, struct error *err)
{
    json_t *secret = NULL;
    int r = secret_records_get(request->caller.owner, request_capture(request, "name"), &secret,
                               NULL, err);
    return r < 0 ? r : respond_json(request, 200, secret);
}

static int list_secrets(struct request *request, struct error *err)
{
    struct page page;
    json_t *secrets = NULL;
    int r = query_page(request, &page, err);
    if (r >= 0)
        r = secret_records_list(request->caller.owner, &page, &secrets, err);
    return r < 0 ? r : respond_json(request, 200, secrets);
}

static int delete_secret(struct request *request, struct error *err)
{
    int r = secret_records_remove(request->caller.owner, request_capture(request, "name"), err);
    if (r < 0)
        return r;
    gateway_reload_secrets(request->caller.owner);
    return respond_empty(request, 204);
}

static const struct route routes[] = {
    {"GET", "/secrets", ACCESS_KEY, list_secrets, PARAMETERS("limit", "cursor")},
    {"GET", "/secrets/{name}", ACCESS_KEY, get_secret},
    {"PUT", "/secrets/{name}", ACCESS_KEY, put_secret},
    {"DELETE", "/secrets/{name}", ACCESS_KEY, delete_secret},
};
ROUTES(routes, native_protocol);
