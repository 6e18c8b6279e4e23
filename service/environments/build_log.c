#include "environments/build_log.h"

#include <curl/curl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "network/pip_config.h"
#include "network/urls.h"

/* Some indexes take a token as the user name, or in the path or the query. Any word this long is
 * treated as a token; hiding shorter ones too would make the log unreadable. */
enum { TOKEN_MIN_BYTES = 16 };

static void add_text(struct strings *secrets, const char *secret)
{
    if (secret && *secret && !strings_contain(secrets, secret))
        strings_add(secrets, secret);
}

static void add_spellings(struct strings *secrets, const char *secret)
{
    auto_free char *decoded = percent_decoded(bytes_of(secret));
    char *encoded = curl_easy_escape(NULL, decoded, 0);
    add_text(secrets, secret);
    add_text(secrets, decoded);
    add_text(secrets, encoded);
    curl_free(encoded);
}

static void add_login(struct strings *secrets, const char *user, const char *password)
{
    add_spellings(secrets, password);
    if (!*password || strlen(user) >= TOKEN_MIN_BYTES)
        add_spellings(secrets, user);

    auto_free char *pair = xformat("%s:%s", user, password);
    auto_free char *decoded = percent_decoded(bytes_of(pair));
    auto_buffer struct buffer basic = {0};
    base64_add(&basic, bytes_of(decoded));
    add_text(secrets, basic.data);
}

void secrets_add_of_url(struct strings *secrets, const char *url)
{
    const char *scheme_end = strstr(url, "://");
    auto_free char *copy = xstrdup(scheme_end ? scheme_end + strlen("://") : url);
    char *rest = copy;
    /* The login ends at the last "@", because passwords often hold an unencoded one. */
    char *at = strrchr(copy, '@');
    if (at) {
        *at = '\0';
        const char *user = strsep(&rest, ":");
        add_login(secrets, user, rest ? rest : "");
        rest = at + 1;
    }
    (void)strsep(&rest, "/?"); /* This skips the host. */
    for (const char *word; (word = strsep(&rest, "/?&=#"));)
        if (strlen(word) >= TOKEN_MIN_BYTES)
            add_spellings(secrets, word);
}

void secrets_add_of_netrc(struct strings *secrets, const char *text)
{
    auto_free char *copy = xstrdup(text);
    char *rest = copy;
    const char *user = "", *previous = "";
    for (const char *word; (word = netrc_next_word(&rest)); previous = word)
        if (!strcmp(previous, "login"))
            user = word;
        else if (!strcmp(previous, "password"))
            add_login(secrets, user, word);
}

static const char *find_from(struct bytes text, const char *from, const char *part)
{
    return memmem(from, (size_t)(text.data + text.size - from), part, strlen(part));
}

static void mark_secret(struct bytes text, const char *secret, bool *is_hidden)
{
    for (const char *at = text.data; (at = find_from(text, at, secret)); at++)
        memset(is_hidden + (at - text.data), true, strlen(secret));
}

static void mark_logins(struct bytes text, bool *is_hidden)
{
    for (const char *at = text.data; (at = find_from(text, at, "://"));) {
        at += strlen("://");
        size_t start = (size_t)(at - text.data), login_size = 0;
        for (size_t i = start; i < text.size && !strchr("/ \t\n", text.data[i]); i++)
            if (text.data[i] == '@')
                login_size = i - start;
        memset(is_hidden + start, true, login_size);
    }
}

/* Marking first keeps one replacement from breaking up another secret that overlaps it. */
void secrets_redact(const struct strings *secrets, struct bytes text, struct buffer *out)
{
    auto_free bool *is_hidden = xcalloc(text.size + 1, sizeof *is_hidden);
    for (size_t i = 0; i < secrets->count; i++)
        mark_secret(text, secrets->items[i], is_hidden);
    mark_logins(text, is_hidden);
    for (size_t i = 0; i < text.size; i++)
        if (!is_hidden[i])
            buffer_add(out, text.data + i, 1);
        else if (!is_hidden[i + 1])
            buffer_add_text(out, "****");
}

static void keep(struct build_log *log, struct bytes lines)
{
    auto_buffer struct buffer redacted = {0};
    secrets_redact(&log->secrets, lines, &redacted);
    for (size_t i = 0; i < redacted.size; i++)
        if (!redacted.data[i])
            redacted.data[i] = ' ';
    (void)capture_add(&log->kept, buffer_bytes(&redacted));
}

void build_log_add(struct build_log *log, struct bytes output)
{
    const char *last_end = memrchr(output.data, '\n', output.size);
    if (last_end) {
        size_t whole_size = (size_t)(last_end + 1 - output.data);
        buffer_add(&log->unfinished_line, output.data, whole_size);
        keep(log, buffer_bytes(&log->unfinished_line));
        buffer_free(&log->unfinished_line);
        output = bytes_after(output, whole_size);
    }
    buffer_add(&log->unfinished_line, output.data, output.size);
}

struct bytes build_log_so_far(const struct build_log *log)
{
    return buffer_bytes(&log->kept.text);
}

char *build_log_end(struct build_log *log)
{
    (void)capture_end(&log->kept);
    strings_free(&log->secrets);
    buffer_free(&log->unfinished_line);
    return buffer_take(&log->kept.text);
}
