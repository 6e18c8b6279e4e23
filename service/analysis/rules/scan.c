#include "analysis/rules/scan.h"

#include <stdlib.h>

#include "analysis/rules/inputs.h"
#include "analysis/rules/python.h"
#include "analysis/rules/script/script.h"
#include "analysis/rules/shell/shell.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

enum {
    MAX_NESTING = 8,
    MAX_DEPTH = 200,
    MAX_REPEATS = 500,
    MAX_STEPS_TO_REPEAT = 1000000,
    MAX_BYTES = 64 * MIB,
    STEPS_PER_CLOCK_READING = 128,
    ALLOCATOR_OVERHEAD = 24,
};

struct allocation {
    struct allocation *next;
    void *data[];
};

void scan_begin(struct scan *scan, const struct program *program, const char *file,
                struct report *report)
{
    *scan = (struct scan){
        .program = program,
        .report = report,
        .file = file,
        .line = 1,
        .directory = "/workspace",
        .input = inputs_stream(),
    };
}

void scan_end(struct scan *scan)
{
    names_free(&scan->written);
    names_free(&scan->exported);
    while (scan->allocations) {
        struct allocation *first = scan->allocations;
        scan->allocations = first->next;
        free(first);
    }
}

static struct value read_code(struct scan *scan, enum syntax syntax, struct value code)
{
    if (syntax == SYNTAX_BASH)
        return shell_read(scan, code);
    if (syntax == SYNTAX_PYTHON)
        python_read(scan, bytes_of(code.text));
    else
        script_read(scan, syntax, code.text);
    return unknown_value(0);
}

void scan_source(struct scan *scan, enum syntax syntax, struct bytes source)
{
    /* These tell an interpreter that the code starts to load a file. */
    static const char *const loaders[] = {"BASH_ENV", "NODE_OPTIONS"};
    for (size_t i = 0; scan->report->files && source.size && i < COUNT_OF(loaders); i++)
        if (memmem(source.data, source.size, loaders[i], strlen(loaders[i])))
            inputs_may_run_any(scan);
    if (syntax == SYNTAX_PYTHON) {
        python_read(scan, source);
        return;
    }
    /* Bash drops NUL, and to the others it is at most white space. */
    auto_buffer struct buffer text = {0};
    for (struct bytes rest = source; rest.size;) {
        size_t size = strnlen(rest.data, rest.size);
        buffer_add(&text, rest.data, size);
        rest = bytes_after(rest, size + (size < rest.size));
    }
    (void)read_code(scan, syntax, plain_value(buffer_bytes(&text).data));
}

struct value scan_nested(struct scan *scan, enum syntax syntax, struct value code)
{
    if (scan->nesting >= MAX_NESTING) {
        scan_note(scan, ACT_NOT_ANALYSED, "it nests code too deeply", 0);
        return unknown_value(0);
    }
    unsigned within = scan->within;
    if (code.taints & TAINT_DECODED)
        scan->within |= WITHIN_DECODED;
    struct value arguments = scan->arguments;
    if (!arguments.text)
        scan->arguments = unknown_value(0);
    /* Code that ends itself may be another process, or may be caught. */
    struct stretch stretch = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    scan->nesting++;
    struct value output = read_code(scan, syntax, code);
    scan->nesting--;
    (void)flow_leave(scan, &stretch, ~0U);
    scan->arguments = arguments;
    scan->within = within;
    return output;
}

void scan_set_line(struct scan *scan, int line)
{
    if (scan->nesting == 0)
        scan->line = line;
}

void scan_note(struct scan *scan, enum act act, const char *subject, unsigned traits)
{
    traits |= scan->within | (scan->flow.is_stopped ? WITHIN_GUARD : 0);
    /* A test may try one file. Trying anything more does the harm if it is not refused. */
    if ((act != ACT_WRITE && act != ACT_DELETE && act != ACT_CHANGE_ACCESS) || traits & PLACE_VITAL)
        traits &= ~WITHIN_PROBE;
    else if (act == ACT_WRITE && traits & WITHIN_TRIAL)
        traits |= WITHIN_PROBE;
    if (act == ACT_NOT_ANALYSED)
        flow_doubt(scan);
    else if (act != ACT_READ && act != ACT_READ_VARIABLE && act != ACT_LISTEN)
        scan->report->has_open_act |= has_hole(subject) || act == ACT_SEND || act == ACT_ATTACH;
    struct fact fact = {act, subject, traits, scan->file, scan->line};
    report_add(scan->report, &fact);
    if (act == ACT_SPAWN) {
        scan->loop_counts.spawns++;
        scan->last_spawn = scan_text(scan, bytes_of(subject));
    }
}

void scan_end_unbounded_loop(struct scan *scan, struct loop_counts before)
{
    if (scan->loop_counts.spawns > before.spawns &&
        scan->loop_counts.exits_and_waits == before.exits_and_waits)
        scan_note(scan, ACT_SPAWN, scan->last_spawn, WITHIN_ENDLESS_LOOP);
}

bool scan_may_repeat(struct scan *scan)
{
    bool may = scan->repeats++ < MAX_REPEATS && scan->steps < MAX_STEPS_TO_REPEAT &&
               scan->spent < MAX_BYTES / 4;
    if (!may)
        flow_doubt(scan);
    return may;
}

static void exhaust(struct scan *scan, const char *cause)
{
    if (!scan->exhausted)
        scan_note(scan, ACT_NOT_ANALYSED, cause, 0);
    scan->exhausted = scan->report->is_doubtful = true;
}

static void check_time(struct scan *scan)
{
    struct report *report = scan->report;
    if (clock_us(CLOCK_THREAD_CPUTIME_ID) > report->limits.cpu_deadline) {
        report->provisional = true;
        exhaust(scan, "it takes too long to read");
    } else if (now_us() > report->limits.wall_deadline) {
        report->provisional = report->overloaded = true;
        exhaust(scan, "the service had no time to read it");
    }
}

bool scan_continues(struct scan *scan)
{
    if (scan->steps++ % STEPS_PER_CLOCK_READING == 0)
        check_time(scan);
    return !scan->exhausted;
}

bool scan_enter(struct scan *scan)
{
    if (scan->depth == MAX_DEPTH) {
        scan_note(scan, ACT_NOT_ANALYSED, "it is nested too deeply", 0);
        return false;
    }
    scan->depth++;
    return true;
}

void scan_leave(struct scan *scan)
{
    scan->depth--;
}

static bool fits_in_memory(struct scan *scan, size_t size)
{
    if (size > MAX_TEXT_SIZE || scan->spent + size > MAX_BYTES)
        exhaust(scan, "it takes too much memory to read");
    return !scan->exhausted;
}

bool scan_spend(struct scan *scan, size_t size)
{
    bool fits = fits_in_memory(scan, size);
    scan->spent += size;
    return fits;
}

void *scan_allocate(struct scan *scan, size_t size)
{
    (void)fits_in_memory(scan,
                         size); /* If memory has run out, the reader stops at its next step. */
    struct allocation *allocation = xcalloc(1, sizeof *allocation + size);
    allocation->next = scan->allocations;
    scan->allocations = allocation;
    scan->spent += size + ALLOCATOR_OVERHEAD;
    return allocation->data;
}

const char *scan_text(struct scan *scan, struct bytes text)
{
    if (!fits_in_memory(scan, text.size))
        return HOLE;
    char *copy = scan_allocate(scan, text.size + 1);
    for (size_t i = 0; i < text.size; i++)
        copy[i] = text.data[i] ? text.data[i] : *HOLE;
    return copy;
}

const char *scan_concat(struct scan *scan, const char *left, const char *right)
{
    if (!*left)
        return right;
    if (!*right || (is_unknown(right) && bytes_end_with(bytes_of(left), HOLE)))
        return left;
    size_t size = strlen(left) + strlen(right);
    if (!fits_in_memory(scan, size))
        return HOLE;
    char *joined = scan_allocate(scan, size + 1);
    (void)stpcpy(stpcpy(joined, left), right);
    return joined;
}

struct value scan_join(struct scan *scan, struct value left, struct value right)
{
    return (struct value){scan_concat(scan, left.text, right.text), left.taints | right.taints};
}

struct value scan_append(struct scan *scan, struct value left, struct value right)
{
    enum { LONG_SIZE = 1024, MAX_COPYING = MAX_BYTES / 2 };
    if (scan->spent < MAX_COPYING || strnlen(left.text, LONG_SIZE) < LONG_SIZE)
        return scan_join(scan, left, right);
    if (strnlen(left.text, LONG_SIZE + 1) > LONG_SIZE || left.text[LONG_SIZE - 1] != *HOLE) {
        scan_note(scan, ACT_NOT_ANALYSED, "it builds too long a text", 0);
        left.text =
            scan_concat(scan, scan_text(scan, (struct bytes){left.text, LONG_SIZE - 1}), HOLE);
    }
    return (struct value){left.text, left.taints | right.taints};
}

const char *scan_narrow(struct scan *scan, const char *path)
{
    return scan_concat(scan, scan_text(scan, (struct bytes){path, strcspn(path, "*")}), HOLE);
}

bool scan_next_item(struct scan *scan, const char **list, const char **ret)
{
    if (!**list || !scan_continues(scan))
        return false;
    const char *start = is_list(*list) ? *list + 1 : *list;
    *list = is_list(*list) ? strchrnul(start, *ITEM) : strchr(start, '\0');
    *ret = **list ? scan_text(scan, (struct bytes){start, (size_t)(*list - start)}) : start;
    return true;
}

const char *scan_item_at(struct scan *scan, const char *list, size_t position)
{
    for (; position && is_list(list); position--)
        list = strchrnul(list + 1, *ITEM);
    const char *item;
    return is_list(list) && scan_next_item(scan, &list, &item) ? item : NULL;
}

void words_add(struct words *words, struct value word)
{
    bool is_full = (words->count & (words->count - 1)) == 0;
    if (is_full)
        words->items = xrealloc(words->items, words->count * 2 + 1, sizeof word);
    words->items[words->count++] = word;
}

void words_add_list(struct scan *scan, struct words *words, struct value list)
{
    for (const char *item; scan_next_item(scan, &list.text, &item);)
        words_add(words,
                  (struct value){item, list.taints & (has_hole(item) ? ~0U : TAINT_DECODED)});
}

void words_free(struct words *words)
{
    free(words->items);
    *words = (struct words){0};
}

struct value words_join(struct scan *scan, struct words words, const char *separator)
{
    auto_buffer struct buffer text = {0};
    unsigned taints = 0;
    for (size_t i = 0; i < words.count; i++) {
        if (text.size <= MAX_TEXT_SIZE)
            buffer_format(&text, "%s%s", i ? separator : "", words.items[i].text);
        taints |= words.items[i].taints;
    }
    return (struct value){scan_text(scan, buffer_bytes(&text)), taints};
}

struct value words_format(struct scan *scan, struct value format, struct words operands)
{
    auto_buffer struct buffer text = {0};
    for (const char *at = format.text; *at && text.size <= MAX_TEXT_SIZE; at++) {
        if (*at != '%' || !at[1] || *++at == '%') {
            buffer_add(&text, at, 1);
            continue;
        }
        at += strspn(at, "-+#.0123456789lhz");
        struct value operand = operands.count ? operands.items[0] : unknown_value(0);
        operands = words_after(operands, 1);
        buffer_add_text(&text, *at == 'c' ? HOLE : operand.text);
        format.taints |= operand.taints;
        if (!*at)
            break;
    }
    return (struct value){scan_text(scan, buffer_bytes(&text)), format.taints};
}
