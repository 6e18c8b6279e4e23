#include "analysis/rules/flow.h"

#include <ctype.h>
#include <regex.h>

#include "analysis/rules/scan.h"
#include "base/cleanup.h"

enum truth flow_decide(const struct scan *scan, unsigned mark, enum truth truth)
{
    return scan->report->is_close && scan->flow.unsure_uses == mark ? truth : UNDECIDED;
}

static void open_region(struct scan *scan)
{
    struct region *region = scan_allocate(scan, sizeof *region);
    region->outer = scan->flow.region;
    scan->flow.region = region;
}

struct stretch flow_enter(struct scan *scan, enum stretch_kind kind, enum truth runs)
{
    struct flow *flow = &scan->flow;
    struct stretch stretch = {*flow};
    if (!scan->report->is_close)
        return stretch;
    flow->jumps = 0;
    flow->is_stopped |= runs == IS_FALSE;
    if (runs == UNDECIDED || kind != STRETCH_ONCE)
        open_region(scan);
    if (kind != STRETCH_ONCE)
        flow->repeats_since = ++flow->clock;
    if (kind == STRETCH_DEFERRED)
        flow->deferred_since = flow->clock;
    return stretch;
}

bool flow_leave(struct scan *scan, const struct stretch *stretch, unsigned landing)
{
    struct flow *flow = &scan->flow;
    bool is_reached = !flow->is_stopped || flow->jumps & landing;
    for (; flow->region != stretch->outer.region; flow->region = flow->region->outer)
        flow->region->has_ended = true;
    /* A jump that has yet to land may skip what follows. */
    if (flow->jumps & ~landing & (JUMP_BREAK | JUMP_CONTINUE | JUMP_RETURN))
        open_region(scan);
    flow->jumps = stretch->outer.jumps | (flow->jumps & ~landing);
    flow->is_stopped = stretch->outer.is_stopped;
    flow->repeats_since = stretch->outer.repeats_since;
    flow->deferred_since = stretch->outer.deferred_since;
    return is_reached;
}

void flow_join(struct scan *scan, bool is_reached)
{
    scan->flow.is_stopped |= scan->report->is_close && !is_reached;
}

void flow_jump(struct scan *scan, enum jump jump)
{
    if (!scan->report->is_close || scan->flow.is_stopped)
        return;
    scan->flow.jumps |= jump;
    scan->flow.is_stopped = true;
}

void flow_doubt(struct scan *scan)
{
    scan->report->is_doubtful |= !scan->flow.is_stopped;
}

void flow_declare(struct scan *scan, struct binding *variable, unsigned mark)
{
    variable->region = scan->flow.region;
    variable->declared_at = variable->assigned_at = scan->flow.clock;
    variable->is_unsure = scan->flow.unsure_uses != mark;
}

bool flow_assign(struct scan *scan, struct binding *variable, unsigned mark)
{
    const struct flow *flow = &scan->flow;
    if (flow->is_stopped && !is_unknown(variable->value.text))
        return false;
    variable->is_never_sure |= !flow->is_stopped && variable->declared_at < flow->deferred_since;
    variable->region = flow->region;
    variable->assigned_at = flow->clock;
    variable->is_unsure = flow->unsure_uses != mark || flow->is_stopped;
    return true;
}

void flow_use(struct scan *scan, const struct binding *variable, bool is_reassigned)
{
    scan->flow.unsure_uses += variable->is_unsure || variable->is_never_sure ||
                              (variable->region && variable->region->has_ended) ||
                              (is_reassigned && variable->assigned_at < scan->flow.repeats_since);
}

/* The C library's time and memory can grow exponentially with counted or nested repeats, anchors
 * and back references. So those are refused or rationed. */
static bool translate_pattern(const char *pattern, struct buffer *out)
{
    enum { MAX_SIZE = 200, MAX_ANCHORS = 6, MAX_REPEATED_GROUPS = 2 };
    size_t anchors = 0, repeated_groups = 0;
    bool group_is_plain = false; /* It has no anchor, group or empty branch. */
    bool may_repeat = false, in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (out->size > MAX_SIZE || *at == '{' || (*at == '\\' && (in_class || !at[1])))
            return false;
        if (*at == '\\') {
            at++;
            if (isalnum((unsigned char)*at) ? !strchr("bdsSwW", *at) : strchr("<>`'", *at) != NULL)
                return false;
            buffer_format(out, *at == 'd' ? "[0-9]" : "\\%c", *at);
            anchors += *at == 'b';
            group_is_plain &= *at != 'b';
            may_repeat = *at != 'b';
            continue;
        }
        bool follows_group = at > pattern && at[-1] == ')' && !may_repeat;
        if (follows_group && strchr("*+", *at) &&
            (!group_is_plain || ++repeated_groups > MAX_REPEATED_GROUPS))
            return false;
        if (strchr("*+?", *at) && !may_repeat && !follows_group)
            return false;
        if (*at == '(')
            group_is_plain = true;
        else if (strchr("^$", *at) ||
                 (strchr("|)", *at) && at > pattern && strchr("(|)", at[-1])) || follows_group)
            group_is_plain = false;
        buffer_add(out, at, 1);
        anchors += strchr("^$", *at) != NULL;
        may_repeat = !strchr("*+?()|^$", *at);
        in_class = *at == '[' || (in_class && *at != ']');
        if (strncmp(at, "(?:", 3) == 0)
            at += 2;
    }
    return anchors <= MAX_ANCHORS;
}

enum truth pattern_matches(const char *pattern, const char *text, bool ignores_case)
{
    enum { MAX_TEXT = 256 };
    auto_buffer struct buffer translated = {0};
    regex_t compiled;
    if (has_hole(pattern) || has_hole(text) || strnlen(text, MAX_TEXT) == MAX_TEXT ||
        strchr(text, '\n') || !translate_pattern(pattern, &translated) ||
        regcomp(&compiled, buffer_bytes(&translated).data,
                REG_EXTENDED | REG_NOSUB | (ignores_case ? REG_ICASE : 0)) != 0)
        return UNDECIDED;
    int r = regexec(&compiled, text, 0, NULL, 0);
    regfree(&compiled);
    return r == 0 ? IS_TRUE : r == REG_NOMATCH ? IS_FALSE : UNDECIDED;
}
