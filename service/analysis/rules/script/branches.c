/* Conditions and loops. Every branch is read, and flow.h says which are reached. */
#include "analysis/rules/script/reader.h"

/* Each bare fork() doubles the processes, so a short loop of them is as bad as an endless one. */
enum { ENDLESS_DOUBLINGS = 16, MAX_EXACT_ROUNDS = 32 };

void read_body(struct reader *reader)
{
    if (!is_at_symbol(reader, "{")) {
        if (has_more(reader))
            (void)read_statement(reader);
        (void)take_symbol(reader, ";");
        return;
    }
    if (!scan_enter(reader->scan)) {
        reader->at = after(reader->at) < reader->end ? after(reader->at) : reader->end;
        return;
    }
    const struct binding *scope = reader->variables.newest;
    const struct token *outer_end = enter_brackets(reader);
    while (has_more(reader))
        (void)read_statement(reader);
    leave_brackets(reader, outer_end);
    scan_leave(reader->scan);
    /* What the block declared stays in sight, in case it was a "var", but may hide another. */
    for (struct binding *own = reader->variables.newest; is_close(reader) && own != scope;
         own = own->older)
        own->is_unsure = true;
}

/* Returns whether the end of the body may be reached. */
static bool read_branch(struct reader *reader, enum truth runs, unsigned landing)
{
    struct stretch stretch = flow_enter(reader->scan, STRETCH_ONCE, runs);
    read_body(reader);
    return flow_leave(reader->scan, &stretch, landing);
}

/* A condition on the names of a directory's entries picks only some of them. */
static void narrow_wildcards(struct reader *reader, const struct token *condition)
{
    const struct token *end = condition + condition->span;
    bool selects = false;
    for (const struct token *token = end; token > condition && scan_continues(reader->scan);
         token--)
        selects |= is_symbol(token, "== === != !==") ||
                   is_word(token, "endsWith startsWith includes test match");
    for (const struct token *token = condition; selects && token < end; token++) {
        struct binding *variable = names_find(&reader->variables, token->text);
        if (variable && bytes_end_with(bytes_of(variable->value.text), "*"))
            variable->value.text = scan_narrow(reader->scan, variable->value.text);
    }
}

/* Reads a condition in brackets. */
static enum truth read_condition(struct reader *reader)
{
    reader->branches++;
    if (!is_at_symbol(reader, "("))
        return UNDECIDED;
    const struct token *condition = reader->at, *outer_end = enter_brackets(reader);
    unsigned mark = unsure_uses(reader);
    struct value value = read_expression(reader).value;
    while (has_more(reader))
        value = unknown_value(read_statement(reader).value.taints);
    leave_brackets(reader, outer_end);
    narrow_wildcards(reader, condition);
    return is_close(reader) ? flow_decide(reader->scan, mark, truth_of_value(reader, value))
                            : UNDECIDED;
}

void read_if(struct reader *reader)
{
    struct scan *scan = reader->scan;
    enum truth is_open = IS_TRUE; /* Whether no earlier branch was taken. */
    bool is_left = false;
    do {
        struct stretch stretch = flow_enter(scan, STRETCH_ONCE, is_open);
        enum truth holds = read_condition(reader);
        (void)flow_leave(scan, &stretch, 0);
        is_left |= read_branch(reader, truth_and(is_open, holds), 0);
        is_open = truth_and(is_open, truth_not(holds));
        if (!take_word(reader, "else")) {
            flow_join(scan, is_left || is_open != IS_FALSE);
            return;
        }
    } while (take_word(reader, "if"));
    is_left |= read_branch(reader, is_open, 0);
    flow_join(scan, is_left);
}

/* Its "if" was not read to the end. */
void read_else(struct reader *reader)
{
    flow_doubt(reader->scan);
    (void)read_branch(reader, UNDECIDED, 0);
}

void read_switch(struct reader *reader)
{
    (void)read_condition(reader);
    if (!is_at_symbol(reader, "{"))
        return;
    const struct token *outer_end = enter_brackets(reader);
    while (has_more(reader)) {
        struct stretch label = flow_enter(reader->scan, STRETCH_ONCE, UNDECIDED);
        do
            (void)read_statement(reader);
        while (has_more(reader) && !is_word(reader->at, "case default"));
        (void)flow_leave(reader->scan, &label, JUMP_BREAK);
    }
    leave_brackets(reader, outer_end);
}

/* Whether a "try" and its handler look at the outcome, as a test does. */
static bool checks_outcome(struct reader *reader)
{
    const struct token *end = after(reader->at);
    while (end < reader->end && (is_word(end, "catch") || is_symbol(end, "(")))
        end = after(end);
    end = end < reader->end ? after(end) : end;
    for (const struct token *token = reader->at; token < end && scan_continues(reader->scan);
         token++)
        if (is_one_of(token->text, "assert expect code EROFS EACCES EPERM"))
            return true;
    return false;
}

void read_try(struct reader *reader)
{
    unsigned within = reader->scan->within;
    if (!is_at_symbol(reader, "{"))
        return;
    if (is_close(reader) && checks_outcome(reader))
        reader->scan->within |= WITHIN_TRIAL;
    (void)read_branch(reader, UNDECIDED, JUMP_THROW);
    reader->scan->within = within;
}

void read_catch(struct reader *reader)
{
    (void)read_condition(reader);
    (void)read_branch(reader, UNDECIDED, 0);
}

/* Whether a loop's header, in brackets, can never be false. */
static bool is_always_true(const struct token *header)
{
    if (header->span == 2)
        return is_word(header + 1, "true") || strcmp(header[1].text, "1") == 0;
    for (const struct token *token = header + 1; token < header + header->span; token++)
        if (is_symbol(token, ";"))
            return is_symbol(token + 1, ";");
    return false;
}

static bool has_many_rounds(const struct token *header)
{
    for (const struct token *token = header + 1; token < header + header->span; token++)
        if (is_symbol(token, "< <=") && token[1].kind == TOKEN_NUMBER)
            return strtoul(token[1].text, NULL, 0) >= ENDLESS_DOUBLINGS;
    return is_always_true(header);
}

/* Whether a body starts with a fork() whose result is dropped, so that both sides go on. */
static bool forks_blindly(const struct token *body)
{
    body += is_symbol(body, "{");
    return is_word(body, "fork") && is_symbol(body + 1, "(") && is_symbol(after(body + 1), ";");
}

/* Finds NAME in "(const NAME of LIST)" or "(TYPE NAME : LIST)". Returns NULL for any other
 * header. */
static const struct token *find_loop_variable(const struct token *header)
{
    const struct token *end = header + header->span;
    for (const struct token *token = header + 1; after(token) < end; token = after(token)) {
        if (is_symbol(token, "; ="))
            break;
        if (is_word(after(token), "of in") || is_symbol(after(token), ":"))
            return token;
    }
    return NULL;
}

static void read_round(struct reader *reader, enum truth runs)
{
    flow_join(reader->scan, read_branch(reader, runs, JUMP_CONTINUE) || runs != IS_TRUE);
}

static void read_for_each(struct reader *reader, const struct token *target)
{
    struct scan *scan = reader->scan;
    unsigned mark = unsure_uses(reader);
    const struct token *outer_end = enter_brackets(reader);
    reader->at = after(target) + 1;
    struct value list = read_expression(reader).value;
    leave_brackets(reader, outer_end);
    const struct token *body = reader->at;
    const char *items = is_list(list.text) ? list.text : HOLE, *item;
    bool is_exact = mark == unsure_uses(reader) && !is_word(after(target), "in");
    while (body < reader->end && scan_next_item(scan, &items, &item) &&
           (reader->at == body || scan_may_repeat(scan))) {
        bool is_one = is_exact && !bytes_end_with(bytes_of(item), "*") && !is_unknown(item);
        struct stretch rounds = flow_enter(scan, is_one ? STRETCH_ONCE : STRETCH_REPEATED, IS_TRUE);
        reader->at = body;
        declare(reader, target, operand_of((struct value){item, list.taints}),
                unsure_uses(reader) - !is_one);
        read_round(reader, is_one ? IS_TRUE : UNDECIDED);
        flow_join(scan, flow_leave(scan, &rounds, 0));
    }
}

/* Reads one clause of "for (A; B; C)", and returns its value. */
static struct value read_clause(struct reader *reader, const struct token *start,
                                const struct token *end)
{
    const struct token *outer_end = reader->end;
    struct value value = unknown_value(0);
    reader->at = start;
    reader->end = end;
    while (has_more(reader)) {
        bool is_first = reader->at == start;
        struct value next = read_statement(reader).value;
        value = is_first ? next : unknown_value(0);
    }
    reader->end = outer_end;
    return value;
}

static bool has_subscript(struct reader *reader, const struct token *body)
{
    enum { MAX_DISTANCE = 64 };
    for (const struct token *token = body; token < reader->end && token < body + MAX_DISTANCE;
         token++)
        if (is_symbol(token, "[") && token[1].kind == TOKEN_NAME)
            return true;
    return false;
}

/* Follows the first rounds of a loop that counts through an array, as a filter in C does. Returns
 * whether that was the whole loop. */
static bool read_counted_rounds(struct reader *reader, const struct token *header)
{
    const struct token *end = header + header->span, *ends[2], *token = header + 1;
    size_t count = 0;
    for (; token < end && count < 2; token = after(token))
        if (is_symbol(token, ";"))
            ends[count++] = token;
    if (count < 2 || after(header) >= reader->end || !has_subscript(reader, after(header)))
        return false;
    (void)read_clause(reader, header + 1, ends[0]);
    for (int round = 0; round < MAX_EXACT_ROUNDS; round++) {
        unsigned mark = unsure_uses(reader);
        struct value value = read_clause(reader, ends[0] + 1, ends[1]);
        enum truth holds = flow_decide(reader->scan, mark, truth_of_value(reader, value));
        if (holds == UNDECIDED || !scan_may_repeat(reader->scan))
            break;
        reader->at = after(header);
        read_round(reader, holds);
        if (holds == IS_FALSE || reader->scan->flow.is_stopped)
            return true;
        (void)read_clause(reader, ends[1] + 1, end);
    }
    reader->at = header;
    return false;
}

static void read_open_rounds(struct reader *reader, const struct token *header)
{
    struct scan *scan = reader->scan;
    struct loop_counts before = scan->loop_counts;
    struct stretch rounds = flow_enter(scan, STRETCH_REPEATED, IS_TRUE);
    unsigned mark = unsure_uses(reader);
    /* What the header sets holds only for the first round. */
    struct stretch first = flow_enter(scan, STRETCH_ONCE, UNDECIDED);
    struct value value = read_block(reader).value;
    (void)flow_leave(scan, &first, 0);
    bool is_skipped = is_word(header - 1, "while") && header->span <= 3 &&
                      flow_decide(scan, mark, truth_of_value(reader, value)) == IS_FALSE;
    const struct token *body = reader->at;
    read_round(reader, is_skipped ? IS_FALSE : UNDECIDED);
    (void)flow_leave(scan, &rounds, 0);
    if (forks_blindly(body) && has_many_rounds(header))
        before.exits_and_waits = scan->loop_counts.exits_and_waits;
    else if (!is_always_true(header))
        return;
    scan_end_unbounded_loop(scan, before);
}

void read_loop(struct reader *reader)
{
    bool is_for = is_word(reader->at - 1, "for");
    (void)take_word(reader, "await");
    const struct token *header = reader->at;
    reader->branches++;
    if (!is_at_symbol(reader, "("))
        return;
    const struct token *variable = is_for ? find_loop_variable(header) : NULL;
    struct stretch loop = flow_enter(reader->scan, STRETCH_ONCE, IS_TRUE);
    if (variable)
        read_for_each(reader, variable);
    else if (!is_close(reader) || reader->scan->flow.is_stopped ||
             !read_counted_rounds(reader, header))
        read_open_rounds(reader, header);
    flow_join(reader->scan, flow_leave(reader->scan, &loop, JUMP_BREAK));
}

void read_do(struct reader *reader)
{
    struct loop_counts before = reader->scan->loop_counts;
    struct stretch rounds = flow_enter(reader->scan, STRETCH_REPEATED, UNDECIDED);
    read_body(reader);
    (void)flow_leave(reader->scan, &rounds, JUMP_BREAK | JUMP_CONTINUE);
    if (take_word(reader, "while") && is_at_symbol(reader, "(") && is_always_true(reader->at))
        scan_end_unbounded_loop(reader->scan, before);
}
