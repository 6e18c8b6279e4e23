#include "analysis/rules/value.h"

bool next_word(const char **words, struct bytes *ret)
{
    const char *end = strchrnul(*words, ' ');
    if (end == *words)
        return false;
    *ret = (struct bytes){*words, (size_t)(end - *words)};
    *words = *end ? end + 1 : end;
    return true;
}

bool is_one_of(const char *text, const char *words)
{
    size_t size = strlen(text);
    if (size == 0 || memchr(text, ' ', size))
        return false;
    for (const char *found = words; (found = strstr(found, text)); found += size)
        if ((found == words || found[-1] == ' ') && (found[size] == ' ' || !found[size]))
            return true;
    return false;
}

static bool matches(const char *text, struct bytes pattern)
{
    const char *retry_text = NULL;
    size_t at = 0, retry_at = 0;
    while (*text) {
        if (at < pattern.size && pattern.data[at] == '*') {
            retry_at = ++at;
            retry_text = text;
        } else if (at < pattern.size && pattern.data[at] == *text) {
            at++;
            text++;
        } else if (retry_text) {
            at = retry_at;
            text = ++retry_text;
        } else {
            return false;
        }
    }
    while (at < pattern.size && pattern.data[at] == '*')
        at++;
    return at == pattern.size;
}

bool matches_one_of(const char *text, const char *patterns)
{
    for (struct bytes pattern; next_word(&patterns, &pattern);)
        if (matches(text, pattern))
            return true;
    return false;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
