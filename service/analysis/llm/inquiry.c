#include "analysis/llm/inquiry.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "analysis/llm/endpoint.h"
#include "analysis/llm/shared_context.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/metrics.h"

enum {
    PARALLEL_PARTS = 4,
    MAX_ATTEMPTS = 3,
    FIRST_BACKOFF_US = 100 * 1000,
    /* How often a request that waits for a shared context asks again. A model takes seconds. */
    RESERVE_INTERVAL_US = 10 * 1000,
    USUAL_ANSWER_TOKENS = 4096,
    MAX_REASONING_TOKENS = 32768,
};

enum { TOKENS_PROMPT, TOKENS_COMPLETION };
static const char *const token_kinds[] = {"prompt", "completion", NULL};

METRIC(tokens, .name = "cordon_llm_tokens_total", .help = "Tokens, as the endpoint counted them",
       .type = METRIC_COUNTER, .label = "kind", .values = token_kinds);
METRIC(requests, .name = "cordon_llm_requests_total",
       .help = "Requests sent to the endpoint, with parts, retries and probes",
       .type = METRIC_COUNTER);

/* Quirks are remembered only from requests that succeeded. A refusal proves nothing by itself,
 * because it may quote the user's code. */
static atomic_uint known_quirks;
/* The raised cap with which a reasoning model has answered, or 0. */
static atomic_int known_answer_tokens;

/* A slot holds the request for one part of the code at a time. */
struct slot {
    /* This comes first, so that a pointer to it is also a pointer to the slot. */
    struct transfer transfer;
    struct question question; /* Its message is NULL while the slot is free. */
    int attempts;
    int64_t send_at; /* This is NEVER once the request has been sent. */
    struct reservation reservation;
    bool needs_whole_context;
    /* The kind is FAILURE_NONE unless this failure made the cap on the answer rise. */
    struct failure cut_off;
};

/* One pass over the subject, in parts of one size. */
struct round {
    const struct strings *messages;
    size_t started, judged;
    struct slot slots[PARALLEL_PARTS];
    struct http_client *client;
    int64_t deadline;
    struct failure last_retried;
    struct inquiry *inquiry;
};

static int first_answer_tokens(void)
{
    return (int)(config.llm_max_tokens ? config.llm_max_tokens
                                       : MIN(config.llm_context_tokens / 4, USUAL_ANSWER_TOKENS));
}

static void assign_part(struct round *round, struct slot *slot)
{
    /* A local server may be llama.cpp. Without a schema, a small model there can ramble past the
     * deadline, and then no reply would ever reveal that it needs one. */
    unsigned presumed = endpoint_is_loopback() ? QUIRK_SCHEMA : 0;
    *slot = (struct slot){
        .question = {.model = config.llm_model,
                     .message = round->messages->items[round->started++],
                     .answer_tokens = MAX(first_answer_tokens(), known_answer_tokens),
                     .quirks = known_quirks | presumed,
                     .secret = config.llm_api_key},
    };
}

static void send_in_turn(struct round *round, struct slot *slot)
{
    const struct question *question = &slot->question;
    int64_t needed = slot->needs_whole_context
                         ? config.llm_context_tokens
                         : prompt_estimate_tokens(question->message) + question->answer_tokens;
    if (!shared_context_reserve(&slot->reservation, needed)) {
        slot->send_at = now_us() + RESERVE_INTERVAL_US;
        return;
    }
    chat_write_request(question, &slot->transfer.request);
    http_client_send(round->client, &slot->transfer);
    slot->send_at = NEVER;
    metric_add(&requests, 0, 1);
}

static void clear_request(struct round *round, struct slot *slot)
{
    http_client_clear(round->client, &slot->transfer);
    shared_context_release(&slot->reservation);
}

/* Returns the time at which the next request is due, or else the deadline. */
static int64_t send_what_is_due(struct round *round)
{
    int64_t next = round->deadline;
    for (struct slot *slot = round->slots; slot < round->slots + PARALLEL_PARTS; slot++) {
        if (!slot->question.message && round->started < round->messages->count)
            assign_part(round, slot);
        if (!slot->question.message)
            continue;
        if (slot->send_at <= now_us())
            send_in_turn(round, slot);
        next = MIN(next, slot->send_at);
    }
    return next;
}

static void count_tokens(struct inquiry *inquiry, struct token_count count)
{
    inquiry->tokens.prompt += count.prompt;
    inquiry->tokens.completion += count.completion;
    metric_add(&tokens, TOKENS_PROMPT, count.prompt);
    metric_add(&tokens, TOKENS_COMPLETION, count.completion);
}

static void accept_answer(struct round *round, struct slot *slot, const struct answer *answer)
{
    struct inquiry *inquiry = round->inquiry;
    if (!inquiry->answered || answer_is_stricter(answer, &inquiry->answer))
        inquiry->answer = *answer;
    inquiry->answered = true;
    known_quirks |= slot->question.quirks;
    if (slot->cut_off.kind)
        known_answer_tokens = slot->question.answer_tokens;
    slot->question.message = NULL;
    round->judged++;
}

static void retry_or_fail(struct round *round, struct slot *slot, const struct failure *failure)
{
    /* The clock's low digits add jitter, so that callers that failed together retry apart. */
    int64_t backoff = (int64_t)FIRST_BACKOFF_US << slot->attempts++;
    backoff += now_us() % backoff;
    slot->send_at = now_us() + MAX(backoff, round->inquiry->retry_after_us);
    if (failure->is_transient && slot->attempts < MAX_ATTEMPTS && slot->send_at < round->deadline)
        round->last_retried = *failure;
    else
        round->inquiry->failure = *failure;
}

/* Changes the request in the way that its failure calls for. Returns false if there is none. */
static bool adapt_request(struct slot *slot, struct chat_reply *reply)
{
    struct question *question = &slot->question;
    /* The other requests may have filled the context. If it also fails alone, it is too long. */
    if (reply->context_ran_out && !slot->needs_whole_context) {
        shared_context_enable();
        slot->needs_whole_context = true;
        return true;
    }
    if (reply->was_still_reasoning && !config.llm_max_tokens &&
        question->answer_tokens < MAX_REASONING_TOKENS) {
        question->answer_tokens = MIN(4 * question->answer_tokens, MAX_REASONING_TOKENS);
        slot->cut_off = reply->failure;
        return true;
    }
    /* An endpoint that took the request before is refusing the raised cap. */
    enum failure_kind kind = reply->failure.kind;
    if (slot->cut_off.kind && (kind == FAILURE_REJECTED || kind == FAILURE_TOO_LONG)) {
        reply->failure = slot->cut_off;
        return false;
    }
    return reply->wanted_quirks;
}

static void take_reply(struct round *round, struct slot *slot)
{
    struct transfer *transfer = &slot->transfer;
    struct chat_reply reply = {.failure = transfer->failure};
    if (!reply.failure.kind)
        chat_read_reply(&slot->question, transfer->status, buffer_bytes(&transfer->body), &reply);
    round->inquiry->retry_after_us = transfer->retry_after_us;
    count_tokens(round->inquiry, reply.tokens);
    clear_request(round, slot);

    slot->question.quirks |= reply.wanted_quirks;
    if (!reply.failure.kind)
        accept_answer(round, slot, &reply.answer);
    else if (adapt_request(slot, &reply))
        slot->send_at = 0;
    else
        retry_or_fail(round, slot, &reply.failure);
}

static bool is_over(struct round *round)
{
    struct inquiry *inquiry = round->inquiry;
    bool blocked = inquiry->answered && inquiry->answer.action == ACTION_BLOCK;
    if (blocked || inquiry->failure.kind || round->judged == round->messages->count)
        return true;
    if (endpoint_is_aborted())
        failure_set(&inquiry->failure, FAILURE_ABORTED, "the service is stopping");
    else if (now_us() >= round->deadline)
        failure_set(&inquiry->failure, FAILURE_TIMEOUT,
                    "timed out after %" PRId64 " ms (--llm-timeout-ms)%s%s", config.llm_timeout_ms,
                    round->last_retried.kind ? "; before that, " : "", round->last_retried.cause);
    return inquiry->failure.kind;
}

static void ask_parts(const struct strings *messages, int64_t deadline, struct inquiry *inquiry)
{
    struct round round = {.messages = messages,
                          .client = http_client_borrow(),
                          .deadline = deadline,
                          .inquiry = inquiry};
    inquiry->parts = messages->count;
    inquiry->failure = (struct failure){0};
    while (!is_over(&round)) {
        struct transfer *ended = http_client_await(round.client, send_what_is_due(&round));
        if (ended)
            take_reply(&round, (struct slot *)ended);
    }
    for (size_t i = 0; i < PARALLEL_PARTS; i++)
        clear_request(&round, &round.slots[i]);
    http_client_return(round.client);
}

static size_t longest(const struct strings *messages)
{
    size_t size = 0;
    for (size_t i = 0; i < messages->count; i++)
        size = MAX(size, strlen(messages->items[i]));
    return size;
}

void inquire(const struct subject *subject, struct inquiry *ret)
{
    *ret = (struct inquiry){0};
    int64_t deadline = deadline_in_ms(config.llm_timeout_ms);
    /* A large cap on the answer says that the real context is larger, not that no code fits. */
    int context_tokens = (int)config.llm_context_tokens;
    size_t room = prompt_room(context_tokens - MIN(first_answer_tokens(), context_tokens / 2));
    /* Bytes only estimate tokens, so parts that prove too long are halved. */
    do {
        auto_strings struct strings messages = {0};
        if (!prompt_split(subject, room, &messages)) {
            failure_set(&ret->failure, FAILURE_TOO_LONG,
                        "the code is too long for the model, even in %d parts", PROMPT_MAX_PARTS);
            return;
        }
        ask_parts(&messages, deadline, ret);
        room = MIN(room, longest(&messages)) / 2;
    } while (ret->failure.kind == FAILURE_TOO_LONG && room >= PROMPT_MIN_ROOM);
}

void inquire_as_probe(struct inquiry *ret)
{
    const struct source harmless = {.language = "python", .text = bytes_of("print(6 * 7)")};
    inquire(&(struct subject){.sources = &harmless, .source_count = 1}, ret);
}
