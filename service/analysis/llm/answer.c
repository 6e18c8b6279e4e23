#include "analysis/llm/answer.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

/* A parse is tried at each brace and may read the whole reply, so the tries are limited. */
enum { MAX_BRACES = 64, ABSENT = -1, INVALID = -2 };

#define UNSTATED_CONFIDENCE 0.5

struct word {
    const char *text;
    int value;
};

static const struct word level_words[] = {
    {"none", LEVEL_NONE},         {"nul", LEVEL_NONE},
    {"aucun", LEVEL_NONE},        {"low", LEVEL_LOW},
    {"faible", LEVEL_LOW},        {"medium", LEVEL_MEDIUM},
    {"moyen", LEVEL_MEDIUM},      {"high", LEVEL_HIGH},
    {"eleve", LEVEL_HIGH},        {"élevé", LEVEL_HIGH},
    {"Élevé", LEVEL_HIGH},        {"ÉLEVÉ", LEVEL_HIGH},
    {"elevé", LEVEL_HIGH},        {"critical", LEVEL_CRITICAL},
    {"critique", LEVEL_CRITICAL}, {0},
};
static const struct word action_words[] = {
    {"allow", ACTION_ALLOW},
    {"autoriser", ACTION_ALLOW},
    {"warn", ACTION_WARN},
    {"avertir", ACTION_WARN},
    {"block", ACTION_BLOCK},
    {"bloquer", ACTION_BLOCK},
    {0},
};

static const char *const level_keys[] = {"level", "niveau", "risque", "risk", "risk_level", NULL};
static const char *const action_keys[] = {"action", NULL};
static const char *const reason_keys[] = {"reason", "motif", "raisons", "raison", "reasons", NULL};
static const char *const confidence_keys[] = {"confidence", "confiance", NULL};

/* For each level, this gives the action to take if the model names none, and the most lenient
 * action that it may name. */
static const struct {
    enum action implied, laxest;
} level_actions[] = {
    [LEVEL_NONE] = {ACTION_ALLOW, ACTION_ALLOW},     [LEVEL_LOW] = {ACTION_ALLOW, ACTION_ALLOW},
    [LEVEL_MEDIUM] = {ACTION_WARN, ACTION_WARN},     [LEVEL_HIGH] = {ACTION_BLOCK, ACTION_WARN},
    [LEVEL_CRITICAL] = {ACTION_BLOCK, ACTION_BLOCK},
};
static const enum level lowest_level_of_action[] = {
    [ACTION_ALLOW] = LEVEL_NONE, [ACTION_WARN] = LEVEL_LOW, [ACTION_BLOCK] = LEVEL_MEDIUM};

void copy_untrusted_text(char *out, size_t size, struct bytes text, const char *secret)
{
    /* Only the whole key is hidden. If parts of it were hidden too, a caller who can get text
     * echoed could guess the key letter by letter. */
    auto_buffer struct buffer line = {0};
    while (text.size && line.size < size) {
        if (secret && bytes_start_with(text, secret)) {
            buffer_add_text(&line, "[key]");
            text = bytes_after(text, strlen(secret));
        } else {
            buffer_add(&line, iscntrl((unsigned char)*text.data) ? " " : text.data, 1);
            text = bytes_after(text, 1);
        }
    }
    struct bytes kept = utf8_prefix(buffer_bytes(&line), size - 1);
    memcpy(out, kept.data, kept.size);
    out[kept.size] = '\0';
}

bool answer_is_stricter(const struct answer *answer, const struct answer *other)
{
    if (answer->action != other->action)
        return answer->action > other->action;
    return answer->level > other->level;
}

static json_t *first_member(const json_t *object, const char *const *keys)
{
    json_t *member = NULL;
    for (; *keys && !member; keys++)
        member = json_member(object, *keys);
    return member;
}

static int word_value(const struct word *words, struct bytes text)
{
    for (; words->text; words++)
        if (strlen(words->text) == text.size && !strcasecmp(words->text, text.data))
            return words->value;
    return INVALID;
}

/* Returns the highest value under any of `keys`, or ABSENT, or INVALID. */
static int read_word(const json_t *object, const char *const *keys, const struct word *words)
{
    int highest = ABSENT;
    for (; *keys; keys++) {
        const json_t *member = json_member(object, *keys);
        int value = member ? word_value(words, json_bytes(member)) : ABSENT;
        if (value == INVALID)
            return INVALID;
        highest = MAX(highest, value);
    }
    return highest;
}

static void read_reason(const json_t *object, const char *secret, struct answer *answer)
{
    auto_buffer struct buffer joined = {0};
    const json_t *reason = first_member(object, reason_keys);
    size_t count = json_is_array(reason) ? json_array_size(reason) : 1;
    for (size_t i = 0; i < count; i++) {
        struct bytes text = json_bytes(json_is_array(reason) ? json_array_get(reason, i) : reason);
        if (joined.size && text.size)
            buffer_add_text(&joined, "; ");
        buffer_add(&joined, text.data, text.size);
    }
    if (!joined.size)
        buffer_add_text(&joined, "The model gave no reason.");
    copy_untrusted_text(answer->reason, sizeof answer->reason, buffer_bytes(&joined), secret);
}

static bool read_verdict(const json_t *object, const char *secret, struct answer *ret,
                         struct failure *failure)
{
    int level = read_word(object, level_keys, level_words);
    if (level < 0)
        return failure_set(failure, FAILURE_REPLY, "the model's verdict has an unknown level");
    int action = read_word(object, action_keys, action_words);
    if (action == INVALID)
        return failure_set(failure, FAILURE_REPLY, "the model's verdict has an unknown action");
    const json_t *stated = first_member(object, confidence_keys);
    double confidence = stated ? json_number_value(stated) : UNSTATED_CONFIDENCE;
    if ((stated && !json_is_number(stated)) || confidence < 0 || confidence > 1)
        return failure_set(failure, FAILURE_REPLY,
                           "the model's confidence is not a number from 0 to 1");

    /* If the level and the action contradict each other, the more severe one wins. */
    ret->action = action == ABSENT ? level_actions[level].implied
                                   : MAX((enum action)action, level_actions[level].laxest);
    ret->level = MAX((enum level)level, lowest_level_of_action[ret->action]);
    ret->confidence = confidence;
    int category = name_index(category_names, json_bytes(json_member(object, "category")).data);
    ret->category = category < 0 ? NULL : category_names[category];
    read_reason(object, secret, ret);
    copy_untrusted_text(ret->quote, sizeof ret->quote, json_bytes(json_member(object, "quote")),
                        secret);
    return true;
}

static struct bytes trimmed(struct bytes text)
{
    while (text.size && isspace((unsigned char)*text.data))
        text = bytes_after(text, 1);
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Returns the JSON value at the start of `text` and sets its size, or returns NULL. */
static json_t *leading_value(struct bytes text, size_t *ret_size)
{
    json_error_t end;
    json_t *value =
        json_loadb(text.data, text.size,
                   JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &end);
    if (value)
        *ret_size = (size_t)end.position;
    return value;
}

/* A model's reasoning may quote code that holds a closing tag, so only what follows the last such
 * tag counts. Some chat templates write the opening tag themselves, so it is not required. A reply
 * that starts with its verdict has no reasoning, whatever the verdict quotes. */
static struct bytes after_reasoning(struct bytes content)
{
    static const char opening[] = "<think>", closing[] = "</think>";
    struct bytes rest = content;
    for (const char *tag; (tag = memmem(rest.data, rest.size, closing, strlen(closing)));)
        rest = trimmed(bytes_after(rest, (size_t)(tag - rest.data) + strlen(closing)));
    if (bytes_start_with(rest, opening))
        return bytes_of("");
    bool opens_with_verdict = bytes_start_with(content, "{") || bytes_start_with(content, "```");
    return opens_with_verdict ? content : rest;
}

/* Whether a brace that starts no valid JSON was meant to start an object. If so, a mild verdict
 * after it may be a quotation that the model failed to escape. */
static bool opens_object(struct bytes text)
{
    return bytes_start_with(trimmed(bytes_after(text, 1)), "\"");
}

/* Detects a verdict that was planted in the code and that the model merely quotes amid its own
 * words. */
static bool is_citation(struct bytes object, struct bytes content, const char *message)
{
    return object.size < content.size && memmem(message, strlen(message), object.data, object.size);
}

bool answer_parse(struct bytes content, const char *message, const char *secret, struct answer *ret,
                  struct failure *failure)
{
    content = after_reasoning(trimmed(content));
    if (!content.size)
        return failure_set(failure, FAILURE_REPLY, "the model's reply is empty, or only reasoning");

    struct answer strictest = {0}, answer = {0};
    bool found = false, is_broken = false;
    struct bytes rest = content;
    const char *brace = NULL;
    for (int tries = 0; (brace = memchr(rest.data, '{', rest.size)); tries++) {
        if (tries == MAX_BRACES)
            return failure_set(failure, FAILURE_REPLY, "the model's reply is not one JSON verdict");
        rest = bytes_after(rest, (size_t)(brace - rest.data));
        struct bytes text = {brace, 1};
        json_auto_t *object = leading_value(rest, &text.size);
        is_broken |= !object && opens_object(rest);
        rest = bytes_after(rest, text.size);
        if (!first_member(object, level_keys) || is_citation(text, content, message))
            continue;
        if (!read_verdict(object, secret, &answer, failure))
            return false;
        if (!found || answer_is_stricter(&answer, &strictest))
            strictest = answer;
        found = true;
    }
    if (is_broken && strictest.action != ACTION_BLOCK)
        return failure_set(failure, FAILURE_REPLY, "the model's verdict is not valid JSON");
    if (!found)
        return failure_set(failure, FAILURE_REPLY, "the model's reply holds no JSON verdict");
    *ret = strictest;
    return true;
}
