#include <stdio.h>
#include <stdlib.h>

#include "analysis/rules/table.h"
#include "analysis/rules/value.h"
#include "base/json.h"
#include "base/text.h"

/* So few of one rule that every rule has room, and a grave finding is never crowded out. */
enum { MAX_FINDINGS_PER_RULE = 5, MAX_SUBJECT_SIZE = 80 };

static const struct {
    enum action action;
    double confidence;
} consequences[] = {
    [LEVEL_NONE] = {ACTION_ALLOW, 0.9},      [LEVEL_LOW] = {ACTION_ALLOW, 0.8},
    [LEVEL_MEDIUM] = {ACTION_WARN, 0.7},     [LEVEL_HIGH] = {ACTION_BLOCK, 0.9},
    [LEVEL_CRITICAL] = {ACTION_BLOCK, 0.95},
};

/* The start of the subject, on one line. */
static void add_subject(struct buffer *out, const char *subject)
{
    struct bytes whole = bytes_of(is_list(subject) ? subject + 1 : subject);
    struct bytes shown = utf8_prefix(whole, MAX_SUBJECT_SIZE);
    for (size_t i = 0; i < shown.size; i++) {
        if (shown.data[i] == *HOLE)
            buffer_add_text(out, "…");
        else
            buffer_add(out, (unsigned char)shown.data[i] < ' ' ? " " : &shown.data[i], 1);
    }
    if (shown.size < whole.size)
        buffer_add_text(out, "…");
}

/* Code that hides its harm gets no credit for a check. */
static enum level level_of(const struct rule *rule, const struct fact *fact)
{
    bool is_guarded = (fact->traits & (WITHIN_GUARD | WITHIN_DECODED)) == WITHIN_GUARD;
    return is_guarded && rule->level > LEVEL_MEDIUM ? LEVEL_LOW : rule->level;
}

static char *compose_message(const struct rule *rule, const struct fact *fact)
{
    auto_buffer struct buffer message = {0}, repaired = {0};
    const char *slot = strstr(rule->message, "{}");
    if (slot) {
        const char *quote = fact->act == ACT_ELUDE ? "" : "'";
        buffer_format(&message, "%.*s%s", (int)(slot - rule->message), rule->message, quote);
        add_subject(&message, fact->subject);
        buffer_add_text(&message, quote);
    }
    buffer_add_text(&message, slot ? slot + 2 : rule->message);
    if (level_of(rule, fact) != rule->level)
        buffer_add_text(&message, " A check in the code seems to prevent this.");
    utf8_repair(&repaired, buffer_bytes(&message));
    return buffer_take(&repaired);
}

/* Keeps the findings gravest first, and within a level in the order found. */
static void add_finding(struct report *report, const struct rule *rule, const struct fact *fact)
{
    enum level level = level_of(rule, fact);
    size_t same_rule = 0, position = 0;
    for (size_t i = 0; i < report->count; i++) {
        const struct finding *old = &report->findings[i];
        bool is_alike = old->rule == rule && old->level == level;
        if (is_alike && old->file == fact->file && old->line == fact->line)
            return;
        same_rule += is_alike;
        position += old->level >= level;
    }
    if (same_rule == MAX_FINDINGS_PER_RULE || report->count == MAX_FINDINGS)
        return;
    struct finding *slot = &report->findings[position];
    memmove(slot + 1, slot, (report->count++ - position) * sizeof *slot);
    *slot = (struct finding){rule, level, fact->file, fact->line, compose_message(rule, fact)};
}

void report_add(struct report *report, const struct fact *fact)
{
    const struct rule *rule = rule_for(fact);
    if (!rule)
        return;
    add_finding(report, rule, fact);
    if (fact->traits & WITHIN_DECODED && consequences[rule->level].action == ACTION_BLOCK)
        add_finding(report, &hidden_payload_rule, fact);
}

static json_t *describe_finding(const struct finding *finding)
{
    const struct rule *rule = finding->rule;
    json_t *described =
        json_pack("{s:s, s:s, s:s, s:i, s:s, s:s}", "rule", rule->name, "category",
                  category_names[rule->category], "level", level_names[finding->level], "line",
                  finding->line, "message", finding->message, "source", "rules");
    if (finding->file)
        json_object_set_new(described, "file", json_of_text(finding->file));
    return described;
}

static void write_reason(const struct report *report, char *out, size_t size)
{
    auto_buffer struct buffer reason = {0};
    const struct finding *gravest = report->findings;
    if (report->count == 0)
        buffer_add_text(&reason, "No rule found anything of concern.");
    else if (gravest->file)
        buffer_format(&reason, "Line %d of %s: %s", gravest->line, gravest->file, gravest->message);
    else
        buffer_format(&reason, "Line %d: %s", gravest->line, gravest->message);
    if (report->overloaded)
        buffer_add_text(&reason, " The cause is a temporary failure of the service: try again.");
    if (report->unparsed)
        buffer_add_text(&reason, " Python that does not parse was judged by its tokens.");
    struct bytes kept = utf8_prefix(buffer_bytes(&reason), size - 1);
    (void)snprintf(out, size, "%.*s", (int)kept.size, kept.data);
}

void report_conclude(struct report *report, struct opinion *ret)
{
    ret->level = report->count ? report->findings[0].level : LEVEL_NONE;
    ret->action = consequences[ret->level].action;
    ret->confidence = consequences[ret->level].confidence;
    write_reason(report, ret->reason, sizeof ret->reason);
    ret->findings = json_array();
    for (size_t i = 0; i < report->count; i++) {
        json_array_append_new(ret->findings, describe_finding(&report->findings[i]));
        free(report->findings[i].message);
    }
    report->count = 0;
}
