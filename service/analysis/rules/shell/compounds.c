/* The shell's conditions and loops. Every branch is read, and flow.h says which are reached. */
#include "analysis/rules/inputs.h"
#include "analysis/rules/shell/reader.h"
#include "base/cleanup.h"

enum { MAX_EXACT_ROUNDS = 64, MAX_FILTER_DISTANCE = 512 };

/* The branches of one command, of which at most one runs. */
struct choice {
    enum truth is_open; /* Whether no earlier branch was taken. */
    bool is_left;       /* Whether the end of some branch may be reached. */
    enum truth status;
    struct value output;
};

static const struct choice new_choice = {IS_TRUE, false, UNDECIDED, {""}};

static void read_branch(struct cursor *cursor, struct value input, enum truth holds,
                        struct choice *choice)
{
    struct shell *shell = cursor->shell;
    enum truth runs = truth_and(choice->is_open, holds);
    struct stretch stretch = flow_enter(shell->scan, STRETCH_ONCE, runs);
    struct value printed = shell_read_list(cursor, input);
    choice->is_left |= flow_leave(shell->scan, &stretch, 0);
    choice->is_open = truth_and(choice->is_open, truth_not(holds));
    if (runs == IS_TRUE)
        choice->status = shell->status;
    shell->scan->flow.unsure_uses += runs == UNDECIDED;
    choice->output = shell_add_output(shell, choice->output, printed);
}

static struct value end_choice(struct shell *shell, const struct choice *choice)
{
    flow_join(shell->scan, choice->is_left || choice->is_open != IS_FALSE);
    shell->status = choice->is_open == IS_TRUE ? IS_TRUE : choice->status;
    return choice->output;
}

static enum truth read_condition(struct cursor *cursor, struct value input)
{
    cursor->shell->conditions++;
    (void)shell_read_list(cursor, input);
    cursor->shell->conditions--;
    return cursor->shell->scan->report->is_close ? cursor->shell->status : UNDECIDED;
}

struct value shell_read_if(struct cursor *cursor, struct value input)
{
    struct scan *scan = cursor->shell->scan;
    struct choice choice = new_choice;
    do {
        struct stretch stretch = flow_enter(scan, STRETCH_ONCE, choice.is_open);
        enum truth holds = read_condition(cursor, input);
        (void)flow_leave(scan, &stretch, 0);
        (void)take(cursor, SHELL_WORD, "then");
        read_branch(cursor, input, holds, &choice);
    } while (take(cursor, SHELL_WORD, "elif"));
    if (take(cursor, SHELL_WORD, "else"))
        read_branch(cursor, input, IS_TRUE, &choice);
    (void)take(cursor, SHELL_WORD, "fi");
    return end_choice(cursor->shell, &choice);
}

struct value shell_read_case(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    struct choice choice = new_choice;
    unsigned mark = scan->flow.unsure_uses;
    shell->is_testing = true;
    const char *text =
        cursor->at->kind == SHELL_WORD ? shell_expand_whole(shell, cursor->at++->text).text : HOLE;
    shell->is_testing = false;
    text = mark == scan->flow.unsure_uses ? text : HOLE;
    shell_skip_new_lines(cursor);
    (void)take(cursor, SHELL_WORD, "in");
    do {
        enum truth holds = IS_FALSE;
        mark = scan->flow.unsure_uses;
        for (; cursor->at->kind != SHELL_END && !take(cursor, SHELL_OPERATOR, ")"); cursor->at++) {
            if (is_at(cursor, SHELL_WORD, "esac"))
                break;
            if (cursor->at->kind == SHELL_WORD && scan->report->is_close)
                holds = truth_or(holds, shell_matches(shell, text, cursor->at->text));
        }
        read_branch(cursor, input, flow_decide(scan, mark, holds), &choice);
        if (is_at(cursor, SHELL_OPERATOR, ";& ;;&"))
            flow_doubt(scan);
    } while (take(cursor, SHELL_OPERATOR, ";; ;& ;;&"));
    (void)take(cursor, SHELL_WORD, "esac");
    return unknown_value(end_choice(shell, &choice).taints);
}

/* Reads one round of a loop, and returns the taints of what it prints. */
static unsigned read_round(struct cursor *cursor, struct value input, enum truth runs,
                           bool is_unbounded)
{
    struct scan *scan = cursor->shell->scan;
    shell_skip_new_lines(cursor);
    (void)take(cursor, SHELL_WORD, "do");
    struct loop_counts before = scan->loop_counts;
    struct stretch round = flow_enter(scan, STRETCH_ONCE, runs);
    cursor->shell->loops++;
    struct value output = shell_read_list(cursor, input);
    cursor->shell->loops--;
    bool is_left = flow_leave(scan, &round, JUMP_CONTINUE);
    (void)take(cursor, SHELL_WORD, "done");
    if (is_unbounded)
        scan_end_unbounded_loop(scan, before);
    flow_join(scan, is_left || runs != IS_TRUE);
    return output.taints;
}

static struct value end_loop(struct shell *shell, const struct stretch *loop, unsigned taints)
{
    flow_join(shell->scan, flow_leave(shell->scan, loop, JUMP_BREAK));
    shell->status = UNDECIDED;
    return unknown_value(taints);
}

static size_t count_taken(const struct shell *shell)
{
    return shell->shifts + shell->scan->input_taken;
}

/* A loop over the arguments or the input is followed round by round. Any other is read once more
 * for all its further rounds. */
struct value shell_read_while(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    const struct shell_token *condition = cursor->at;
    bool is_until = strcmp(condition[-1].text, "until") == 0;
    struct stretch loop = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    unsigned taints = 0;
    bool is_exact = scan->report->is_close && !scan->flow.is_stopped;
    for (int round = 0;; round++) {
        struct stretch rest = flow_enter(scan, is_exact ? STRETCH_ONCE : STRETCH_REPEATED, IS_TRUE);
        size_t taken = count_taken(shell);
        cursor->at = condition;
        enum truth holds = read_condition(cursor, input);
        holds = is_until ? truth_not(holds) : holds;
        size_t size = (size_t)(cursor->at - condition);
        bool always = (size == 2 && is_one_of(condition->text, "true : ((1))")) ||
                      (size == 4 && strcmp(condition[1].text, "1") == 0);
        taints |= read_round(cursor, input, holds, always);
        bool goes_on = flow_leave(scan, &rest, 0);
        flow_join(scan, goes_on);
        if (!is_exact || !goes_on || holds == IS_FALSE || !scan_may_repeat(scan))
            break;
        is_exact = holds == IS_TRUE && taken != count_taken(shell) && round < MAX_EXACT_ROUNDS;
    }
    return end_loop(shell, &loop, taints);
}

static bool selects_by_name(const struct shell_token *body)
{
    for (size_t i = 0; i < MAX_FILTER_DISTANCE && body[i].kind != SHELL_END; i++)
        if (is_one_of(body[i].text, "done case = == != =~"))
            return strcmp(body[i].text, "done") != 0;
    return false;
}

struct value shell_read_for(struct cursor *cursor, struct value input)
{
    struct shell *shell = cursor->shell;
    struct scan *scan = shell->scan;
    unsigned mark = scan->flow.unsure_uses, taints = 0;
    bool is_exact = strcmp(cursor->at[-1].text, "for") == 0;
    const char *name = cursor->at->kind == SHELL_WORD ? cursor->at++->text : "";
    auto_words struct words items = {0};
    if (*name == '(')
        shell_forget(shell, name);
    else if (!take(cursor, SHELL_WORD, "in"))
        shell_expand(shell, "\"$@\"", &items);
    else
        while (cursor->at->kind == SHELL_WORD)
            shell_expand(shell, cursor->at++->text, &items);
    is_exact &= mark == scan->flow.unsure_uses && *name != '(';
    enum truth runs = is_exact && !items.count ? IS_FALSE : IS_TRUE;
    if (items.count == 0)
        words_add(&items, unknown_value(0));

    const struct shell_token *body = cursor->at;
    struct stretch loop = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    for (size_t i = 0; i < items.count && (i == 0 || scan_may_repeat(scan)); i++) {
        struct value item = items.items[i];
        /* A pattern, a range or an unknown word stands for any number of items. */
        bool is_one = runs == IS_FALSE || (is_exact && !strpbrk(item.text, "*?[{" HOLE));
        if (strchr(item.text, '*') && selects_by_name(body))
            item.text = scan_narrow(scan, item.text);
        struct stretch rounds = flow_enter(scan, is_one ? STRETCH_ONCE : STRETCH_REPEATED, IS_TRUE);
        (void)shell_set(shell, name, item, scan->flow.unsure_uses - !is_one);
        cursor->at = body;
        taints |= read_round(cursor, input, is_one ? runs : UNDECIDED, !strcmp(name, "((;;))"));
        flow_join(scan, flow_leave(scan, &rounds, 0));
    }
    return end_loop(shell, &loop, taints);
}
