#include "analysis/llm/chat.h"

#include "analysis/llm/prompt.h"
#include "base/cleanup.h"
#include "base/json.h"

#define TEMPERATURE 0.1

enum { MAX_PLAUSIBLE_TOKENS = 1 << 30 };

static const char *const format_phrases[] = {
    "response_format", "response format", "json_object", "json_schema", "json mode", NULL,
};

static const char *const too_long_phrases[] = {
    "context length", "context_length", "context size",      "context_size",
    "context window", "too long",       "input token count", NULL,
};

/* Gemini answers a bad key with 400. */
static const char *const bad_key_phrases[] = {"API_KEY_INVALID", "pass a valid API key", NULL};

static const char *const moderation_phrases[] = {
    "moderation", "flagged", "guardrail", "content_policy", NULL,
};

static const char *const transient_phrases[] = {
    "server_error", "rate_limit", "overloaded", "timeout", NULL,
};

static bool sends_schema(unsigned quirks)
{
    return (quirks & (QUIRK_SCHEMA | QUIRK_NO_SCHEMA | QUIRK_NO_JSON_MODE)) == QUIRK_SCHEMA;
}

static json_t *response_format(unsigned quirks)
{
    if (!sends_schema(quirks))
        return json_pack("{s:s}", "type", "json_object");
    return json_pack("{s:s, s:{s:s, s:o}}", "type", "json_schema", "json_schema", "name", "verdict",
                     "schema", prompt_answer_schema());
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

/* Returns the changes that might satisfy an endpoint that has rejected a request. */
static unsigned quirks_for_rejection(unsigned quirks, struct bytes body)
{
    unsigned wanted = 0;
    if (mentions_any(body, format_phrases)) {
        if (sends_schema(quirks))
            wanted = QUIRK_NO_SCHEMA;
        else if (!(quirks & QUIRK_SCHEMA) && mentions(body, "json_schema"))
            wanted = QUIRK_SCHEMA;
        else
            wanted = QUIRK_NO_JSON_MODE;
    }
    if (mentions(body, "max_tokens") || mentions(body, "max_completion_tokens"))
        wanted |= QUIRK_COMPLETION_TOKENS;
    if (mentions(body, "temperature"))
        wanted |= QUIRK_NO_TEMPERATURE;
    return wanted & ~quirks;
}

/* The endpoint's message is left out of these, because it often repeats part of the key. */
static void read_denial(const struct question *question, long status, struct bytes body,
                        const json_t *document, struct failure *failure)
{
    const json_t *metadata = json_member(json_member(document, "error"), "metadata");
    const json_t *reasons = json_member(metadata, "reasons");
    if (status == 403 && (reasons || mentions_any(body, moderation_phrases))) {
        failure_set(failure, FAILURE_REPLY,
                    "the endpoint's moderation refused the code (HTTP 403)");
        add_detail(failure, question, json_bytes(json_array_get(reasons, 0)));
    } else {
        failure_set(failure, FAILURE_CREDENTIALS,
                    "the endpoint refused access (HTTP %ld); check CORDON_LLM_API_KEY", status);
    }
}

/* `document` is the object that holds the error. */
static void read_refusal(const struct question *question, long status, struct bytes body,
                         const json_t *document, struct chat_reply *reply)
{
    struct failure *failure = &reply->failure;
    bool about_request = status == 400 || status == 422;
    if (status == 401 || status == 403 || (about_request && mentions_any(body, bad_key_phrases))) {
        read_denial(question, status, body, document, failure);
        return;
    }
    /* Both are llama.cpp's. The second is about one prompt, and was a 500 in older versions. */
    reply->context_ran_out = status == 500 && mentions(body, "context size has been exceeded");
    bool is_too_long = reply->context_ran_out || mentions(body, "exceed_context_size_error");
    if (status == 402 || (status == 429 && mentions(body, "insufficient_quota"))) {
        failure_set(failure, FAILURE_QUOTA, "the account has no quota or credit left (HTTP %ld)",
                    status);
    } else if (is_too_long || status == 413 ||
               (about_request && mentions_any(body, too_long_phrases))) {
        failure_set(failure, FAILURE_TOO_LONG,
                    "the prompt is too long for the model (HTTP %ld); check --llm-context-tokens",
                    status);
    } else if (about_request) {
        failure_set(failure, FAILURE_REJECTED, "the endpoint rejected the request (HTTP %ld)",
                    status);
        reply->wanted_quirks = quirks_for_rejection(question->quirks, body);
    } else {
        failure_set(failure, FAILURE_STATUS, "the endpoint answered HTTP %ld%s", status,
                    advice_for(status));
        failure->is_transient = status == 408 || status == 429 || status >= 500;
    }
    add_detail(failure, question, error_message(document));
}

static bool finished_with(const json_t *choice, const char *reason)
{
    /* Gemini appends its own cause to the reason. */
    return bytes_start_with(json_bytes(json_member(choice, "finish_reason")), reason);
}

/* OpenRouter sends its 200 before the provider has answered, so a later error is in the body, with
 * the status that it would have had as its code. `holder` is the document or its choice. Returns
 * false if it holds no error. */
static bool read_late_error(const struct question *question, const json_t *holder,
                            struct chat_reply *reply)
{
    const json_t *error = json_member(holder, "error");
    bool broke_off = finished_with(holder, "error");
    if (!broke_off && !json_object_size(error) && !json_string_length(error))
        return false;
    /* Only the error is searched for phrases, since the model's text may quote the code. */
    auto_buffer struct buffer text = {0};
    if (json_is_object(error))
        json_add_to(&text, error, 0);
    const json_t *code = json_member(error, "code");
    long status = json_is_string(code) ? strtol(json_string_value(code), NULL, 10)
                                       : (long)json_integer_value(code);
    if (status >= 400 && status < 600) {
        read_refusal(question, status, buffer_bytes(&text), holder, reply);
        return true;
    }
    failure_set(&reply->failure, FAILURE_STATUS, "the endpoint reported an error");
    reply->failure.is_transient = broke_off || mentions_any(buffer_bytes(&text), transient_phrases);
    add_detail(&reply->failure, question, error_message(holder));
    return true;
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

/* Reasoning is in a field of its own, or opens the content, or is hidden and leaves that empty. */
static bool shows_reasoning(const json_t *message, struct bytes content, const json_t *usage)
{
    return !content.size || bytes_contain(content, "<think>") ||
           json_string_length(json_member(message, "reasoning_content")) ||
           json_string_length(json_member(message, "reasoning")) ||
           read_count(json_member(usage, "completion_tokens_details"), "reasoning_tokens");
}

static bool read_choice(const struct question *question, const json_t *choice, const json_t *usage,
                        struct chat_reply *reply)
{
    struct failure *failure = &reply->failure;
    const json_t *message = json_member(choice, "message");
    auto_buffer struct buffer content = {0};
    add_content(&content, json_member(message, "content"));
    if (finished_with(choice, "length")) {
        reply->was_still_reasoning = shows_reasoning(message, buffer_bytes(&content), usage);
        return failure_set(failure, FAILURE_REPLY,
                           "the reply was cut off at %d tokens (finish_reason \"length\")%s",
                           question->answer_tokens,
                           reply->was_still_reasoning
                               ? " while the model was reasoning; check --llm-max-tokens"
                               : "");
    }
    if (finished_with(choice, "content_filter"))
        return failure_set(failure, FAILURE_REPLY,
                           "the reply was withheld (finish_reason \"content_filter\")");

    struct bytes refusal = json_bytes(json_member(message, "refusal"));
    if (refusal.size) {
        failure_set(failure, FAILURE_REPLY, "the model refused to answer");
        add_detail(failure, question, refusal);
        return false;
    }
    return answer_parse(buffer_bytes(&content), question->message, question->secret, &reply->answer,
                        failure);
}

static void read_completion(const struct question *question, const json_t *document,
                            struct chat_reply *reply)
{
    const json_t *usage = json_member(document, "usage");
    reply->tokens.prompt = read_count(usage, "prompt_tokens");
    reply->tokens.completion = read_count(usage, "completion_tokens");

    /* Only llama.cpp reports "timings", and Ollama gives its name. */
    if (json_member(document, "timings") ||
        bytes_contain(json_bytes(json_member(document, "system_fingerprint")), "ollama"))
        reply->wanted_quirks = QUIRK_SCHEMA & ~question->quirks;

    const json_t *choice = json_array_get(json_member(document, "choices"), 0);
    if (read_late_error(question, document, reply) || read_late_error(question, choice, reply))
        return;
    if (!json_is_object(choice)) {
        failure_set(&reply->failure, FAILURE_STATUS,
                    "the endpoint's answer is not a chat completion%s",
                    document ? "" : ", nor JSON; check --llm-url");
        add_detail(&reply->failure, question, error_message(document));
        return;
    }
    /* A block stands even if the model saw only some of the code. */
    if (read_choice(question, choice, usage, reply) && reply->answer.action != ACTION_BLOCK &&
        prompt_was_cut(question->message, reply->tokens.prompt))
        failure_set(&reply->failure, FAILURE_TOO_LONG,
                    "the endpoint cut the prompt to %lld tokens; check --llm-context-tokens",
                    reply->tokens.prompt);
}

void chat_read_reply(const struct question *question, long status, struct bytes body,
                     struct chat_reply *ret)
{
    *ret = (struct chat_reply){0};
    json_auto_t *parsed = json_loadb(body.data, body.size, JSON_ALLOW_NUL, NULL);
    /* Gemini wraps its errors in an array. */
    const json_t *document = json_array_size(parsed) ? json_array_get(parsed, 0) : parsed;
    if (status >= 200 && status < 300)
        read_completion(question, document, ret);
    else
        read_refusal(question, status, body, document, ret);
}
