#include "api/compat/mcp/stdio/relay.h"

#include "api/compat/mcp/cancellations.h"
#include "api/compat/mcp/message.h"
#include "api/http/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"

enum { PARTING_MS = 1000 };

struct errand {
    struct transfer transfer;
    json_t *json;
    struct mcp_message message; /* empty for a batch */
    struct buffer body;
    struct errand *next;
};

void relay_init(struct relay *relay, const struct upstream *upstream)
{
    *relay = (struct relay){upstream, curl_multi_init()};
    new_id("mcp", relay->client);
}

/* This closes its connection, if the answer has not come. */
static void drop(struct relay *relay, struct errand *errand)
{
    struct errand **link = &relay->errands;
    while (*link && *link != errand)
        link = &(*link)->next;
    if (*link)
        *link = errand->next;
    (void)curl_multi_remove_handle(relay->multi, errand->transfer.curl);
    transfer_free(&errand->transfer);
    buffer_free(&errand->body);
    json_decref(errand->json);
    free(errand);
}

void relay_free(struct relay *relay)
{
    while (relay->errands)
        drop(relay, relay->errands);
    (void)curl_multi_cleanup(relay->multi);
    free(relay->version);
}

void relay_print(struct relay *relay, json_t *response)
{
    auto_buffer struct buffer line = {0};
    json_add_to(&line, response, 0);
    json_decref(response);
    buffer_add_text(&line, "\n");
    if (write_all(STDOUT_FILENO, buffer_bytes(&line)) < 0)
        relay->is_unheard = true;
}

static void add_encoded_header(struct errand *errand, const char *name, struct bytes text)
{
    auto_buffer struct buffer value = {0};
    mcp_header_encode(&value, text);
    transfer_add_header(&errand->transfer, name, value.data);
}

static void add_headers(const struct relay *relay, struct errand *errand)
{
    struct transfer *transfer = &errand->transfer;
    const struct mcp_message *message = &errand->message;
    const char *version = message->is_stateless
                              ? json_string_value(mcp_message_meta(message, META_VERSION))
                              : relay->version;
    transfer_add_header(transfer, "Content-Type", "application/json");
    transfer_add_header(transfer, "Accept", "application/json, text/event-stream");
    if (version)
        transfer_add_header(transfer, "MCP-Protocol-Version", version);
    if (!message->is_stateless) {
        transfer_add_header(transfer, CLIENT_HEADER, relay->client);
        return;
    }
    add_encoded_header(errand, "Mcp-Method", bytes_of(message->method));
    if (mcp_message_is(message, "tools/call"))
        add_encoded_header(errand, "Mcp-Name", json_bytes(json_member(message->params, "name")));
}

static void post(struct relay *relay, json_t *json, const struct mcp_message *message)
{
    struct errand *errand = NEW(struct errand);
    *errand =
        (struct errand){.json = json_incref(json), .message = *message, .next = relay->errands};
    relay->errands = errand;
    json_add_to(&errand->body, json, 0);
    transfer_init(&errand->transfer, relay->upstream, "/mcp");
    add_headers(relay, errand);
    CURL *curl = errand->transfer.curl;
    (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDS, errand->body.data);
    (void)curl_easy_setopt(curl, CURLOPT_PRIVATE, errand);
    (void)curl_multi_add_handle(relay->multi, curl);
}

static struct errand *find_request(const struct relay *relay, const json_t *id)
{
    struct errand *errand = relay->errands;
    while (errand && !json_equal(errand->message.id, id))
        errand = errand->next;
    return errand;
}

/* Takes over a message or a batch. */
static void forward(struct relay *relay, json_t *taken)
{
    json_auto_t *json = taken;
    struct mcp_message message = {0};
    json_t *refusal = json_is_array(json) ? NULL : mcp_message_read(json, &message);
    if (refusal) {
        relay_print(relay, refusal);
        return;
    }
    const json_t *cancelled = mcp_message_cancels(&message);
    struct errand *target = cancelled ? find_request(relay, cancelled) : NULL;
    bool closing_cancels = target && target->message.is_stateless;
    if (target)
        drop(relay, target);
    if (!closing_cancels)
        post(relay, json, &message);
}

void relay_send(struct relay *relay, struct bytes line)
{
    json_t *json = NULL;
    int64_t tree_bytes = 0;
    struct error err;
    if (json_text_measure(line, &tree_bytes, &err) < 0 || json_text_parse(line, &json, &err) < 0)
        relay_print(relay, rpc_error(NULL, RPC_BAD_JSON, "%s", err.message));
    else
        forward(relay, json);
}

/* `answer` is NULL, or what came in place of a response. */
static char *describe_failure(const struct relay *relay, const struct errand *errand,
                              CURLcode result, const json_t *answer)
{
    const struct transfer *transfer = &errand->transfer;
    const char *url = relay->upstream->url;
    const char *reason = json_text_member(json_member(answer, "error"), "message");
    long status = transfer_status(transfer);
    if (result != CURLE_OK)
        return xformat("Cannot reach Cordon at %s: %s", url,
                       transfer->failure[0] ? transfer->failure : curl_easy_strerror(result));
    if (status == 401)
        return xformat("Cordon at %s needs a valid key in CORDON_API_KEY", url);
    return xformat("%s answered %ld: %s", url, status, reason ? reason : "is this Cordon's URL?");
}

/* Each request that was sent gets an error with its own id, or its client would wait for ever. */
static void report_failure(struct relay *relay, const struct errand *errand, const char *reason)
{
    log_warning("%s", reason);
    if (errand->message.id)
        relay_print(relay, rpc_error(errand->message.id, RPC_SERVER_FAULT, "%s", reason));
    json_auto_t *errors = json_array();
    for (size_t i = 0; i < json_array_size(errand->json); i++) {
        struct mcp_message message;
        json_decref(mcp_message_read(json_array_get(errand->json, i), &message));
        if (message.id)
            (void)json_array_append_new(errors,
                                        rpc_error(message.id, RPC_SERVER_FAULT, "%s", reason));
    }
    if (json_array_size(errors))
        relay_print(relay, json_incref(errors));
}

static bool is_response(const struct errand *errand, const json_t *answer)
{
    if (!json_is_array(errand->json))
        return json_member(answer, "jsonrpc") &&
               json_equal(json_member(answer, "id"), errand->message.id);
    return json_is_array(answer) ||
           (transfer_status(&errand->transfer) == 400 && json_member(answer, "jsonrpc"));
}

static void note_version(struct relay *relay, const json_t *response)
{
    const char *version = json_text_member(json_member(response, "result"), "protocolVersion");
    if (!version)
        return;
    free(relay->version);
    relay->version = xstrdup(version);
}

static void finish(struct relay *relay, struct errand *errand, CURLcode result)
{
    struct bytes text = buffer_bytes(&errand->transfer.answer);
    json_auto_t *answer = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    bool succeeded = result == CURLE_OK && transfer_status(&errand->transfer) / 100 == 2;
    if (is_response(errand, answer)) {
        if (mcp_message_is(&errand->message, "initialize"))
            note_version(relay, answer);
        relay_print(relay, json_incref(answer));
    } else if (!succeeded || errand->message.id) {
        auto_free char *reason = describe_failure(relay, errand, result, answer);
        report_failure(relay, errand, reason);
    }
    drop(relay, errand);
}

void relay_advance(struct relay *relay)
{
    int count = 0;
    (void)curl_multi_perform(relay->multi, &count);
    for (const CURLMsg *news; (news = curl_multi_info_read(relay->multi, &count));) {
        void *errand = NULL;
        (void)curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &errand);
        finish(relay, errand, news->data.result);
    }
}

void relay_cancel_all(struct relay *relay)
{
    for (struct errand *errand = relay->errands, *next; errand; errand = next) {
        next = errand->next;
        if (errand->message.id)
            forward(relay, json_pack("{s:s, s:s, s:{s:O}}", "jsonrpc", "2.0", "method",
                                     "notifications/cancelled", "params", "requestId",
                                     errand->message.id));
    }
    int64_t deadline = deadline_in_ms(PARTING_MS);
    while (relay->errands && now_us() < deadline) {
        (void)curl_multi_poll(relay->multi, NULL, 0, ms_until(deadline), NULL);
        relay_advance(relay);
    }
}
