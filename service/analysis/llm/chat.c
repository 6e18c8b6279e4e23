#include "analysis/llm/chat.h"

#include "analysis/llm/prompt.h"
#include "base/cleanup.h"
#include "base/json.h"

#define TEMPERATURE 0.1

enum { MAX_PLAUSIBLE_TOKENS = 1 << 30 };

static const struct {
    const char *phrase;
    enum quirk quirk;
} quirk_phrases[] = {
    {"response_format", QUIRK_NO_JSON_MODE}, {"response format", QUIRK_NO_JSON_MODE},
    {"json_object", QUIRK_NO_JSON_MODE},     {"json mode", QUIRK_NO_JSON_MODE},
    {"max_tokens", QUIRK_COMPLETION_TOKENS}, {"max_completion_tokens", QUIRK_COMPLETION_TOKENS},
    {"temperature", QUIRK_NO_TEMPERATURE},
};

static const char *const too_long_phrases[] = {
    "context length", "context_length", "context size", "context_size",
    "context window", "too long",       NULL,
};

static json_t *response_format(unsigned quirks)
{
    return json_pack("{s:s, s:o*}", "type", "json_object", "schema",
                     quirks & QUIRK_SCHEMA ? prompt_answer_schema() : NULL);
}

void chat_write_request(const struct question *question, struct buffer *out)
{
    json_auto_t *request =
        json_pack("{s:o, s:b, s:[{s:s, s:s}, {s:s, s:o}]}", "model", json_of_text(question->model),
                  "stream", false, "messages", "role", "system", "content", prompt_instructions,
                  "role", "user", "content", json_of_text(question->message));
    bool renamed = question->quirks & QUIRK_COMPLETION_TOKENS;
    json_object_set_new(request, renamed ? "max_completion_tokens" : "max_tokens",
                        json_integer(question->answer_tokens));
    if (!(question->quirks & QUIRK_NO_TEMPERATURE))
        json_object_set_new(request, "temperature", json_real(TEMPERATURE));
    if (!(question->quirks & QUIRK_NO_JSON_MODE))
        json_object_set_new(request, "response_format", response_format(question->quirks));
    json_add_to(out, request, 0);
}

static bool mentions(struct bytes body, const char *phrase)
{
    auto_buffer struct buffer text = {0};
    buffer_add(&text, body.data, body.size);
    return strcasestr(buffer_bytes(&text).data, phrase);
}

static bool mentions_any(struct bytes body, const char *const *phrases)
{
    while (*phrases && !mentions(body, *phrases))
        phrases++;
    return *phrases;
}

/* Endpoints put their message in {"error": {"message"}}, {"error"}, {"message"} or {"detail"}. */
static struct bytes error_message(const json_t *document)
{
    const json_t *error = json_member(document, "error");
    const json_t *places[] = {json_member(error, "message"), error,
                              json_member(document, "message"), json_member(document, "detail")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (json_is_string(places[i]))
            return json_bytes(places[i]);
    return bytes_of("");
}

static void add_detail(struct failure *failure, const struct question *question, struct bytes text)
{
    copy_untrusted_text(failure->detail, sizeof failure->detail, text, question->secret);
}

static const char *advice_for(long status)
{
    if (status >= 300 && status < 400)
        return ", a redirect, which is not followed; check --llm-url";
    return status == 404 || status == 405 ? "; check --llm-url and --llm-model" : "";
}

static void read_refusal(const struct question *question, long status, struct bytes body,
                         const json_t *document, struct chat_reply *reply)
{
    struct failure *failure = &reply->failure;
    bool about_request = status == 400 || status == 422;
    if (status == 401 || status == 403) {
        /* The endpoint's message is left out, because it often repeats part of the key. */
        failure_set(failure, FAILURE_CREDENTIALS,
                    "the endpoint refused access (HTTP %ld); check CORDON_LLM_API_KEY", status);
        return;
    }
    if (status == 402 || (status == 429 && mentions(body, "insufficient_quota"))) {
        failure_set(failure, FAILURE_QUOTA, "the account has no quota or credit left (HTTP %ld)",
                    status);
    } else if (status == 413 || (about_request && mentions_any(body, too_long_phrases))) {
        failure_set(failure, FAILURE_TOO_LONG,
                    "the prompt is too long for the model (HTTP %ld); check --llm-context-tokens",
                    status);
    } else if (about_request) {
        failure_set(failure, FAILURE_REJECTED, "the endpoint rejected the request (HTTP %ld)",
                    status);
        for (size_t i = 0; i < COUNT_OF(quirk_phrases); i++)
            if (mentions(body, quirk_phrases[i].phrase))
                reply->wanted_quirks |= quirk_phrases[i].quirk & ~question->quirks;
    } else {
        failure_set(failure, FAILURE_STATUS, "the endpoint answered HTTP %ld%s", status,
                    advice_for(status));
        failure->is_transient = status == 408 || status == 429 || status >= 500;
    }
    add_detail(failure, question, error_message(document));
}

static long long read_count(const json_t *usage, const char *key)
{
    long long count = json_integer_value(json_member(usage, key));
    return count > 0 && count <= MAX_PLAUSIBLE_TOKENS ? count : 0;
}

/* `content` is a string, or a list of typed pieces of which reasoning may be one. */
static void add_content(struct buffer *out, const json_t *content)
{
    buffer_add(out, json_bytes(content).data, json_bytes(content).size);
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *piece = json_array_get(content, i);
        struct bytes text = json_bytes(json_member(piece, "text"));
        if (bytes_equal(json_bytes(json_member(piece, "type")), bytes_of("text")))
            buffer_add(out, text.data, text.size);
    }
}

static bool read_choice(const struct question *question, const json_t *choice,
                        struct chat_reply *reply)
{
    struct failure *failure = &reply->failure;
    const char *finish = json_bytes(json_member(choice, "finish_reason")).data;
    if (!strcmp(finish, "length"))
        return failure_set(failure, FAILURE_REPLY,
                           "the reply was cut off at %d tokens (finish_reason \"length\")",
                           question->answer_tokens);
    if (!strcmp(finish, "content_filter"))
        return failure_set(failure, FAILURE_REPLY,
                           "the reply was withheld (finish_reason \"content_filter\")");

    const json_t *message = json_member(choice, "message");
    struct bytes refusal = json_bytes(json_member(message, "refusal"));
    if (refusal.size) {
        failure_set(failure, FAILURE_REPLY, "the model refused to answer");
        add_detail(failure, question, refusal);
        return false;
    }
    auto_buffer struct buffer content = {0};
    add_content(&content, json_member(message, "content"));
    return answer_parse(buffer_bytes(&content), question->message, question->secret, &reply->answer,
                        failure);
}

static void read_completion(const struct question *question, const json_t *document,
                            struct chat_reply *reply)
{
    const json_t *usage = json_member(document, "usage");
    reply->tokens.prompt = read_count(usage, "prompt_tokens");
    reply->tokens.completion = read_count(usage, "completion_tokens");

    /* Only llama.cpp reports "timings". */
    if (json_member(document, "timings"))
        reply->wanted_quirks = QUIRK_SCHEMA & ~question->quirks;

    const json_t *choice = json_array_get(json_member(document, "choices"), 0);
    if (!json_is_object(choice)) {
        failure_set(&reply->failure, FAILURE_STATUS,
                    "the endpoint's answer is not a chat completion%s",
                    document ? "" : ", nor JSON; check --llm-url");
        add_detail(&reply->failure, question, error_message(document));
        return;
    }
    /* A block stands even if the model saw only some of the code. */
    if (read_choice(question, choice, reply) && reply->answer.action != ACTION_BLOCK &&
        prompt_was_cut(question->message, reply->tokens.prompt))
        failure_set(&reply->failure, FAILURE_TOO_LONG,
                    "the endpoint cut the prompt to %lld tokens; check --llm-context-tokens",
                    reply->tokens.prompt);
}

void chat_read_reply(const struct question *question, long status, struct bytes body,
                     struct chat_reply *ret)
{
    *ret = (struct chat_reply){0};
    json_auto_t *document = json_loadb(body.data, body.size, JSON_ALLOW_NUL, NULL);
    if (status >= 200 && status < 300)
        read_completion(question, document, ret);
    else
        read_refusal(question, status, body, document, ret);
}
