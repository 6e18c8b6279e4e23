/* Splits JavaScript, C, C++ or Python into tokens. It accepts any text. */
#include "analysis/rules/script/reader.h"

#include <ctype.h>

#include "analysis/rules/escapes.h"
#include "base/cleanup.h"

static const char *const symbols[] = {
    "===", "!==", "...", "=>", "==", "!=", "<=", ">=", "+=", "-=", "*=", "&&", "||", "??", "?.",
    "++",  "--",  "->",  "<<", "::", "(",  ")",  "[",  "]",  "{",  "}",  ",",  ";",  ".",  "=",
    "+",   "-",   "*",   "/",  "%",  "<",  ">",  "!",  "?",  ":",  "&",  "|",  "^",  "~",
};

struct opener {
    size_t position;
    bool in_template; /* It is the "${" of a template literal. */
};

struct lexer {
    struct scan *scan;
    enum syntax syntax;
    const char *at;
    int line;
    bool starts_line, in_macro;
    struct buffer tokens, openers;
};

static size_t token_count(const struct lexer *lexer)
{
    return lexer->tokens.size / sizeof(struct token);
}

static struct token *token_at(const struct lexer *lexer, size_t position)
{
    return (struct token *)(void *)lexer->tokens.data + position;
}

static const struct token *last_token(const struct lexer *lexer)
{
    static const struct token none = {.text = ";", .kind = TOKEN_SYMBOL};
    return lexer->tokens.size ? token_at(lexer, token_count(lexer) - 1) : &none;
}

static void advance(struct lexer *lexer, const char *end)
{
    for (; lexer->at < end; lexer->at++)
        lexer->line += *lexer->at == '\n';
}

static void emit(struct lexer *lexer, enum token_kind kind, const char *text)
{
    struct token token = {text, lexer->line, 0, kind, lexer->starts_line};
    buffer_add(&lexer->tokens, &token, sizeof token);
    lexer->starts_line = false;
}

static void open_bracket(struct lexer *lexer, const char *symbol, bool in_template)
{
    buffer_add(&lexer->openers, &(struct opener){token_count(lexer), in_template},
               sizeof(struct opener));
    emit(lexer, TOKEN_SYMBOL, symbol);
}

/* Pairs the next token with the innermost opener. Returns whether that was a template's. */
static bool close_bracket(struct lexer *lexer)
{
    struct opener opener;
    if (!lexer->openers.size)
        return false;
    size_t rest = lexer->openers.size - sizeof opener;
    memcpy(&opener, lexer->openers.data + rest, sizeof opener);
    buffer_resize(&lexer->openers, rest);
    token_at(lexer, opener.position)->span = token_count(lexer) - opener.position;
    return opener.in_template;
}

/* Reads a string up to either terminator, which is left unread. */
static void read_text(struct lexer *lexer, const char *stop, const char *other_stop, bool is_raw)
{
    auto_buffer struct buffer text = {0};
    const char *at = lexer->at;
    while (*at && strncmp(at, stop, strlen(stop)) != 0 &&
           strncmp(at, other_stop, strlen(other_stop)) != 0) {
        if (is_raw)
            buffer_add(&text, at++, 1);
        else
            at = add_unescaped(&text, at);
    }
    emit(lexer, TOKEN_STRING, scan_text(lexer->scan, buffer_bytes(&text)));
    advance(lexer, at);
}

static void skip_if_at(struct lexer *lexer, const char *text)
{
    if (strncmp(lexer->at, text, strlen(text)) == 0)
        advance(lexer, lexer->at + strlen(text));
}

static void read_string(struct lexer *lexer)
{
    const char *at = lexer->at;
    bool is_triple = lexer->syntax == SYNTAX_PYTHON && at[1] == *at && at[2] == *at;
    char quote[4] = {0};
    memset(quote, *at, is_triple ? 3 : 1);
    lexer->at += strlen(quote);
    read_text(lexer, quote, is_triple ? quote : "\n", false);
    skip_if_at(lexer, quote);
}

/* Reads R"DELIMITER(…)DELIMITER", from its quotation mark. */
static void read_raw_string(struct lexer *lexer)
{
    enum { MAX_DELIMITER = 16 };
    char end[MAX_DELIMITER + 3] = ")";
    size_t size = 0;
    for (lexer->at++; size < MAX_DELIMITER && *lexer->at && *lexer->at != '(';)
        end[++size] = *lexer->at++;
    end[size + 1] = '"';
    skip_if_at(lexer, "(");
    read_text(lexer, end, end, true);
    skip_if_at(lexer, end);
}

/* Reads a template literal's text, up to its end or the next "${". */
static void read_template_part(struct lexer *lexer)
{
    read_text(lexer, "`", "${", false);
    if (*lexer->at == '$') {
        emit(lexer, TOKEN_SYMBOL, "+");
        open_bracket(lexer, "(", true);
        lexer->at += 2;
        return;
    }
    skip_if_at(lexer, "`");
    (void)close_bracket(lexer);
    emit(lexer, TOKEN_SYMBOL, ")");
}

static bool can_start_regex(const struct lexer *lexer)
{
    const struct token *last = last_token(lexer);
    if (last->kind == TOKEN_NAME)
        return is_one_of(last->text, "return typeof case of in");
    return last->kind == TOKEN_SYMBOL && !is_one_of(last->text, ") ] ++ --");
}

static void read_regex(struct lexer *lexer)
{
    const char *at = lexer->at + 1;
    for (bool in_class = false; *at && *at != '\n' && (in_class || *at != '/'); at++) {
        in_class = *at == '[' || (in_class && *at != ']');
        at += *at == '\\' && at[1];
    }
    struct bytes pattern = {lexer->at + 1, (size_t)(at - lexer->at - 1)};
    const char *flags = at + (*at == '/'), *end = flags;
    while (isalpha((unsigned char)*end))
        end++;
    auto_buffer struct buffer text = {0};
    if (lexer->scan->report->is_close)
        buffer_format(&text, PATTERN "%.*s/%.*s", (int)(end - flags), flags, (int)pattern.size,
                      pattern.data);
    emit(lexer, TOKEN_STRING, text.size ? scan_text(lexer->scan, buffer_bytes(&text)) : HOLE);
    advance(lexer, end);
}

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$' ||
           (unsigned char)character >= 0x80;
}

static const char *take_name(struct lexer *lexer)
{
    struct bytes plain = {lexer->at, 0};
    while (is_name_character(plain.data[plain.size]))
        plain.size++;
    if (plain.data[plain.size] != '\\') {
        lexer->at += plain.size;
        return scan_text(lexer->scan, plain);
    }
    auto_buffer struct buffer name = {0};
    while (is_name_character(*lexer->at) || (*lexer->at == '\\' && lexer->at[1] == 'u'))
        lexer->at = add_unescaped(&name, lexer->at);
    return scan_text(lexer->scan, buffer_bytes(&name));
}

static void read_name(struct lexer *lexer)
{
    const char *name = take_name(lexer);
    if (*lexer->at == '"' && is_c(lexer->syntax) && is_one_of(name, "R LR u8R")) {
        read_raw_string(lexer);
    } else if (is_c(lexer->syntax) && strncmp(lexer->at, "::", 2) == 0) {
        lexer->at += 2;
        if (is_one_of(name, "ios ios_base") && is_one_of(take_name(lexer), "out app trunc"))
            emit(lexer, TOKEN_NAME, "O_WRONLY");
    } else if (!*lexer->at || !strchr("\"'", *lexer->at) ||
               !is_one_of(name, "b r f u rb br L u8")) {
        emit(lexer, TOKEN_NAME, name);
    }
}

static void read_number(struct lexer *lexer)
{
    const char *end = lexer->at;
    while (is_name_character(*end) || *end == '.' ||
           (*end == '\'' && is_c(lexer->syntax) && isxdigit((unsigned char)end[1])))
        end++;
    emit(lexer, TOKEN_NUMBER, scan_text(lexer->scan, (struct bytes){lexer->at, end - lexer->at}));
    lexer->at = end;
}

/* Skips from the line "#if 0" to the directive that ends the disabled block. */
static void skip_disabled_lines(struct lexer *lexer)
{
    for (int depth = 1; depth && *lexer->at;) {
        const char *line = strchrnul(lexer->at, '\n');
        advance(lexer, line + strspn(line, " \t\r\n"));
        if (*lexer->at != '#')
            continue;
        lexer->at += 1 + strspn(lexer->at + 1, " \t");
        const char *name = take_name(lexer);
        depth += is_one_of(name, "if ifdef ifndef");
        depth -= is_one_of(name, depth == 1 ? "endif else elif elifdef elifndef" : "endif");
    }
}

static bool is_rest_of_line_zero(const char *at)
{
    at += strspn(at, " \t");
    return *at == '0' && at[1 + strspn(at + 1, " \t\r")] == '\n';
}

/* #include "FILE" is read as require("FILE"). */
static void read_include(struct lexer *lexer)
{
    lexer->at += strspn(lexer->at, " \t");
    if (*lexer->at != '"')
        return;
    emit(lexer, TOKEN_SYMBOL, ";");
    emit(lexer, TOKEN_NAME, "require");
    open_bracket(lexer, "(", false);
    read_string(lexer);
    (void)close_bracket(lexer);
    emit(lexer, TOKEN_SYMBOL, ")");
    emit(lexer, TOKEN_SYMBOL, ";");
}

/* Whether it is the "#ifndef" of a header's guard, or of a macro's default value. */
static bool is_default(const struct lexer *lexer, const char *directive)
{
    const char *next = strchrnul(lexer->at, '\n');
    return strcmp(directive, "ifndef") == 0 && !lexer->scan->program->compile_args.count &&
           strncmp(next + strspn(next, " \t\n"), "#define", strlen("#define")) == 0;
}

/* "#define A B" is read as "A = B;", and "#define A(x) B" as "A = (x) => B;". */
static void read_directive(struct lexer *lexer)
{
    lexer->at += 1 + strspn(lexer->at + 1, " \t");
    const char *directive = take_name(lexer);
    if (strcmp(directive, "if") == 0 && is_rest_of_line_zero(lexer->at))
        skip_disabled_lines(lexer);
    else if (is_one_of(directive, "if ifdef ifndef undef") && !is_default(lexer, directive))
        flow_doubt(lexer->scan); /* All its branches are read, one after the other. */
    else if (strcmp(directive, "include") == 0)
        read_include(lexer);
    if (strcmp(directive, "define") != 0) {
        lexer->at = strchrnul(lexer->at, '\n');
        return;
    }
    if (memmem(lexer->at, strcspn(lexer->at, "\n"), "##", 2))
        flow_doubt(lexer->scan); /* It puts names together. */
    lexer->at += strspn(lexer->at, " \t");
    emit(lexer, TOKEN_SYMBOL, ";");
    emit(lexer, TOKEN_NAME, take_name(lexer));
    emit(lexer, TOKEN_SYMBOL, "=");
    lexer->in_macro = true;
    if (*lexer->at != '(')
        return;
    open_bracket(lexer, "(", false);
    while (*lexer->at && !strchr(")\n", *lexer->at) && scan_continues(lexer->scan)) {
        if (is_name_character(*lexer->at))
            emit(lexer, TOKEN_NAME, take_name(lexer));
        else if (*lexer->at++ == ',')
            emit(lexer, TOKEN_SYMBOL, ",");
    }
    skip_if_at(lexer, ")");
    (void)close_bracket(lexer);
    emit(lexer, TOKEN_SYMBOL, ")");
    emit(lexer, TOKEN_SYMBOL, "=>");
}

static const char *find_symbol(const char *at)
{
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (*at == *symbols[i] && strncmp(at, symbols[i], strlen(symbols[i])) == 0)
            return symbols[i];
    return NULL;
}

static void read_symbol(struct lexer *lexer)
{
    const char *symbol = find_symbol(lexer->at);
    lexer->at += symbol ? strlen(symbol) : 1;
    if (!symbol || strcmp(symbol, "::") == 0)
        return;
    if (strchr("([{", *symbol)) {
        open_bracket(lexer, symbol, false);
    } else if (strchr(")]}", *symbol) && close_bracket(lexer)) {
        emit(lexer, TOKEN_SYMBOL, ")");
        emit(lexer, TOKEN_SYMBOL, "+");
        read_template_part(lexer);
    } else {
        emit(lexer, TOKEN_SYMBOL, is_one_of(symbol, "-> ?.") ? "." : symbol);
    }
}

static bool is_line_separator(const char *at)
{
    return strncmp(at, "\u2028", 3) == 0 || strncmp(at, "\u2029", 3) == 0;
}

static const char *end_of_comment(const struct lexer *lexer)
{
    const char *at = lexer->at;
    for (; *at && *at != '\r' && *at != '\n'; at++)
        if (lexer->syntax == SYNTAX_JAVASCRIPT && is_line_separator(at))
            return at + strlen("\u2028");
    return at;
}

/* Skips white space or a comment. Returns false if there is neither. */
static bool skip_blank(struct lexer *lexer)
{
    const char *at = lexer->at;
    bool is_python = lexer->syntax == SYNTAX_PYTHON;
    if (*at == '\n') {
        if (lexer->in_macro)
            emit(lexer, TOKEN_SYMBOL, ";");
        lexer->in_macro = false;
        lexer->starts_line = true;
        advance(lexer, at + 1);
    } else if (*at == '\\' && at[1] == '\n') {
        advance(lexer, at + 2);
    } else if (isspace((unsigned char)*at)) {
        lexer->at++;
    } else if (is_python ? *at == '#' : strncmp(at, "//", 2) == 0 || strncmp(at, "#!", 2) == 0) {
        lexer->at = end_of_comment(lexer);
    } else if (!is_python && strncmp(at, "/*", 2) == 0) {
        const char *end = strstr(at + 2, "*/");
        advance(lexer, end ? end + 2 : strchr(at, '\0'));
    }
    return lexer->at != at;
}

static void read_token(struct lexer *lexer)
{
    char first = *lexer->at;
    bool is_javascript = lexer->syntax == SYNTAX_JAVASCRIPT;
    if (first == '"' || first == '\'') {
        read_string(lexer);
    } else if (isdigit((unsigned char)first)) {
        read_number(lexer);
    } else if (is_name_character(first) || (first == '\\' && lexer->at[1] == 'u')) {
        read_name(lexer);
    } else if (first == '#' && is_c(lexer->syntax) && lexer->starts_line) {
        read_directive(lexer);
    } else if (first == '`' && is_javascript) {
        lexer->at++;
        open_bracket(lexer, "(", false);
        read_template_part(lexer);
    } else if (first == '/' && is_javascript && can_start_regex(lexer)) {
        read_regex(lexer);
    } else {
        read_symbol(lexer);
    }
}

struct token *script_tokenise(struct scan *scan, enum syntax syntax, const char *code)
{
    struct lexer lexer = {scan, syntax, code, scan->line, .starts_line = true};
    while (*lexer.at && scan_continues(scan))
        if (!skip_blank(&lexer))
            read_token(&lexer);
    while (lexer.openers.size)
        (void)close_bracket(&lexer);
    buffer_free(&lexer.openers);
    emit(&lexer, TOKEN_END, "");
    return (struct token *)(void *)buffer_take(&lexer.tokens);
}
