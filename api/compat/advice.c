#include "api/compat/advice.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define LIMIT_PREFIX "limits."
#define CHOOSE_ENVIRONMENT "send \"environment\": "

enum { NO_TOPIC = ADVICE_TOPIC_COUNT };

/* A clause with one of these names is about that topic. The first row that matches applies. */
static const struct {
    const char *name;
    int topic;
} native_names[] = {
    {"\"network\": false", ADVICE_NETWORK_OFF},
    {"\"network\": {", ADVICE_HOSTS},
    {"`network`", ADVICE_HOSTS},
    {"`files` or `stdin`", ADVICE_INPUT},
    {"as files or stdin", ADVICE_INPUT},
    {"`files`", ADVICE_OUTPUT},
    {"PUT /environments", ADVICE_PACKAGES},
    {"DELETE /sessions", ADVICE_SESSIONS},
    {"GET /environments", NO_TOPIC},
    {"GET /jobs", NO_TOPIC},
    {"PUT /secrets", NO_TOPIC},
    {"DELETE /snapshots", NO_TOPIC},
};

static const char *const defaults[ADVICE_TOPIC_COUNT + 1] = {
    [ADVICE_HOSTS] = "A program that is sent this way can reach no host.",
    [ADVICE_INPUT] = "Fetch the data first, and send it with the program.",
    [ADVICE_OUTPUT] = "Use a relative path.",
    [ADVICE_PACKAGES] = "Cordon's operator can install packages.",
};

/* Returns the limit that the clause says to raise, or -1. */
static int limit_to_raise(const char *clause)
{
    const char *name = strcasestr(clause, "raise " LIMIT_PREFIX);
    for (int limit = 0; name && limit < LIMIT_COUNT; limit++)
        if (bytes_start_with(bytes_of(strchr(name, '.') + 1), limit_names[limit]))
            return limit;
    return -1;
}

static char *unless_native(const char *text)
{
    return text && !*text ? NULL : xstrdup(text ? text : "");
}

/* Returns the sentences that take the clause's place, which may be none, to free(). Returns NULL if
 * the clause stays. */
static char *replacement_of(const char *clause, const struct advice *advice)
{
    int limit = limit_to_raise(clause);
    if (limit >= 0)
        return advice->limits[limit]
                   ? unless_native(advice->limits[limit])
                   : xformat("Cordon's operator can allow more with --default-limit %s=N.",
                             limit_names[limit]);
    for (size_t i = 0; i < COUNT_OF(native_names); i++) {
        int topic = native_names[i].topic;
        if (strstr(clause, native_names[i].name))
            return unless_native(topic != NO_TOPIC && advice->topics[topic] ? advice->topics[topic]
                                                                            : defaults[topic]);
    }
    const char *choice = strstr(clause, CHOOSE_ENVIRONMENT);
    if (!choice)
        return NULL;
    if (!advice->environment || !isupper((unsigned char)*clause))
        return xstrdup("");
    return xformat("%.*s%s %s", (int)(choice - clause), clause, advice->environment,
                   choice + strlen(CHOOSE_ENVIRONMENT));
}

/* A limit keeps its prefix only for a caller that can send it. */
static void add_clause(struct buffer *out, const char *clause, const struct advice *advice)
{
    const char *memory = advice->limits[LIMIT_MEMORY_MB];
    bool has_limits = memory && (!*memory || strstr(memory, LIMIT_PREFIX));
    for (const char *at; !has_limits && (at = strstr(clause, LIMIT_PREFIX)) &&
                         islower((unsigned char)at[strlen(LIMIT_PREFIX)]);
         clause = at + strlen(LIMIT_PREFIX))
        buffer_add(out, clause, (size_t)(at - clause));
    buffer_add_text(out, clause);
}

/* A clause ends with a full stop or a semicolon that a space follows. */
static size_t clause_size(const char *text)
{
    size_t size = 0;
    while (text[size] && !(size && text[size] == ' ' && strchr(".;", text[size - 1])))
        size++;
    return size;
}

void advice_reword(struct buffer *out, const char *message, const struct advice *advice)
{
    auto_buffer struct buffer text = {0};
    for (bool follows_change = false; *message; message += *message == ' ') {
        auto_free char *clause = xmemdup(message, clause_size(message));
        message += strlen(clause);
        auto_free char *replacement = replacement_of(clause, advice);
        if (replacement && text.size && text.data[text.size - 1] == ';')
            text.data[text.size - 1] = '.';
        if (follows_change)
            *clause = (char)toupper((unsigned char)*clause);
        follows_change = replacement;
        if (replacement && (!*replacement || bytes_contain(buffer_bytes(&text), replacement)))
            continue;
        buffer_add_text(&text, text.size ? " " : "");
        add_clause(&text, replacement ? replacement : clause, advice);
    }
    buffer_add(out, text.data, text.size);
}
