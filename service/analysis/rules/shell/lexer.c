/* Splits shell code into words and operators. It accepts any text. */
#include "analysis/rules/shell/reader.h"

enum { MAX_GROUP_DEPTH = 64, MAX_PENDING_DOCUMENTS = 16, MAX_ARITHMETIC_SIZE = 256 };

/* The longest come first, because the first match wins. */
static const char redirects[] = "&>> <<< <<- &> >> >& >| << <& <> > <";
static const char operators[] = ";;& ;; ;& && || |& ; & | ( )";

struct lexer {
    struct scan *scan;
    const char *at;
    int line;
    struct buffer tokens;
    /* The here-documents whose bodies start on the next line. */
    size_t pending[MAX_PENDING_DOCUMENTS];
    size_t pending_count;
};

static char closer_of(char opener)
{
    return opener == '(' ? ')' : opener == '{' ? '}' : opener;
}

/* Whether what is at `at` opens a group within one that `closer` ends. */
static bool opens_group(const char *at, char closer)
{
    if (closer == '\'' || closer == '`')
        return false;
    if (closer == '"')
        return *at == '`' || (at[-1] == '$' && strchr("({", *at));
    return strchr("'\"`(", *at) || (*at == '{' && at[-1] == '$');
}

const char *shell_skip_group(const char *opener)
{
    char closers[MAX_GROUP_DEPTH] = {closer_of(*opener)};
    size_t depth = 1;
    const char *at = opener + 1;
    for (; *at && depth; at++) {
        if (*at == '\\' && at[1] && closers[depth - 1] != '\'')
            at++;
        else if (*at == closers[depth - 1])
            depth--;
        else if (depth < MAX_GROUP_DEPTH && opens_group(at, closers[depth - 1]))
            closers[depth++] = closer_of(*at);
    }
    return at;
}

static const char *skip_ansi_quotation(const char *at)
{
    while (*at && *at != '\'')
        at += *at == '\\' && at[1] ? 2 : 1;
    return at + (*at != '\0');
}

static const char *skip_word(const char *start)
{
    const char *at = start;
    while (*at) {
        bool glued = at > start && strchr("$=", at[-1]);
        if (*at == '\\' && at[1])
            at += 2;
        else if (*at == '$' && at[1] == '\'')
            at = skip_ansi_quotation(at + 2);
        else if (strchr("'\"`", *at) || (glued && *at == '('))
            at = shell_skip_group(at);
        else if ((strchr("<>", *at) && at[1] == '(') || (*at == '$' && at[1] == '{'))
            at = shell_skip_group(at + 1);
        else if (strchr(" \t\r\n;&|()<>", *at))
            break;
        else
            at++;
    }
    return at;
}

static void advance(struct lexer *lexer, const char *end)
{
    for (; lexer->at < end; lexer->at++)
        lexer->line += *lexer->at == '\n';
}

static struct shell_token *token_at(const struct lexer *lexer, size_t offset)
{
    return (struct shell_token *)(void *)(lexer->tokens.data + offset);
}

static void emit(struct lexer *lexer, enum shell_token_kind kind, const char *text, const char *end)
{
    struct shell_token token = {kind, lexer->line, text};
    buffer_add(&lexer->tokens, &token, sizeof token);
    advance(lexer, end);
}

static void emit_up_to(struct lexer *lexer, enum shell_token_kind kind, const char *end)
{
    struct bytes text = {lexer->at, (size_t)(end - lexer->at)};
    emit(lexer, kind, scan_text(lexer->scan, text), end);
}

static bool is_delimiter(const char *line, const char *delimiter)
{
    line += strspn(line, "\t");
    for (; *delimiter; delimiter++)
        if (!strchr("'\"\\", *delimiter) && *line++ != *delimiter)
            return false;
    return !*line || strchr("\r\n", *line);
}

static void read_document(struct lexer *lexer, struct shell_token *delimiter)
{
    const char *end = lexer->at;
    while (*end && !is_delimiter(end, delimiter->text) && scan_continues(lexer->scan)) {
        end = strchrnul(end, '\n');
        end += *end != '\0';
    }
    delimiter->kind = strpbrk(delimiter->text, "'\"\\") ? SHELL_LITERAL_DOCUMENT : SHELL_DOCUMENT;
    delimiter->text = scan_text(lexer->scan, (struct bytes){lexer->at, (size_t)(end - lexer->at)});
    advance(lexer, strchrnul(end, '\n'));
    advance(lexer, lexer->at + (*lexer->at != '\0'));
}

static void end_line(struct lexer *lexer)
{
    emit(lexer, SHELL_OPERATOR, ";", lexer->at + 1);
    for (size_t i = 0; i < lexer->pending_count; i++)
        read_document(lexer, token_at(lexer, lexer->pending[i]));
    lexer->pending_count = 0;
}

static void read_word(struct lexer *lexer)
{
    size_t offset = lexer->tokens.size;
    const struct shell_token *last = offset ? token_at(lexer, offset) - 1 : NULL;
    if (last && last->kind == SHELL_REDIRECT && is_one_of(last->text, "<< <<-") &&
        lexer->pending_count < MAX_PENDING_DOCUMENTS)
        lexer->pending[lexer->pending_count++] = offset;
    emit_up_to(lexer, SHELL_WORD, skip_word(lexer->at));
}

static size_t symbol_size(const char *at, const char *symbols)
{
    if (!strchr("&<>;|()", *at))
        return 0;
    for (struct bytes symbol; next_word(&symbols, &symbol);)
        if (strncmp(at, symbol.data, symbol.size) == 0)
            return symbol.size;
    return 0;
}

/* In ((…)), "<<" and ">" are arithmetic. Returns its end, or NULL if these are two subshells. */
static const char *skip_arithmetic(const char *at)
{
    if (at[0] != '(' || at[1] != '(')
        return NULL;
    char start[MAX_ARITHMETIC_SIZE] = {0};
    memcpy(start, at, strnlen(at, sizeof start - 1));
    const char *end = shell_skip_group(start + 1);
    return *end == ')' ? at + (end - start) + 1 : NULL;
}

static void read_token(struct lexer *lexer)
{
    const char *at = lexer->at, *end, *past_descriptor = at + strspn(at, "0123456789");
    size_t size;
    if (strchr(" \t\r", *at)) {
        lexer->at++;
    } else if (*at == '\\' && (at[1] == '\n' || (at[1] == '\r' && at[2] == '\n'))) {
        advance(lexer, strchr(at, '\n') + 1);
    } else if (*at == '#') {
        lexer->at = strchrnul(at, '\n');
    } else if (*at == '\n') {
        end_line(lexer);
    } else if ((end = skip_arithmetic(at))) {
        emit_up_to(lexer, SHELL_WORD, end);
    } else if ((size = symbol_size(past_descriptor, redirects)) && past_descriptor[1] != '(') {
        lexer->at = past_descriptor;
        emit_up_to(lexer, SHELL_REDIRECT, past_descriptor + size);
    } else if ((size = symbol_size(at, operators))) {
        emit_up_to(lexer, SHELL_OPERATOR, at + size);
    } else {
        read_word(lexer);
    }
}

struct shell_token *shell_tokenise(struct scan *scan, const char *code, int first_line)
{
    struct lexer lexer = {.scan = scan, .at = code, .line = first_line};
    while (*lexer.at && scan_continues(scan))
        read_token(&lexer);
    emit(&lexer, SHELL_END, "", lexer.at);
    return (struct shell_token *)(void *)buffer_take(&lexer.tokens);
}
