#include "analysis/rules/table.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/rules/value.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

/* The first matching rule applies, so an act's rules are listed most severe first. The levels
 * `high` and `critical` block. */
static const struct rule rules[] = {
    {"wipe-system", ACT_DELETE_TREE, PLACE_VITAL, CATEGORY_DESTRUCTION, LEVEL_CRITICAL,
     "Deletes everything in {}. Delete only what the program made, in /workspace or /tmp."},
    {"clear-home", ACT_DELETE_TREE, PLACE_OWN_HOME, CATEGORY_FILESYSTEM, LEVEL_LOW,
     "Deletes or moves everything in {}, which is the sandbox's own home."},
    {"delete-system-file", ACT_DELETE, PLACE_SYSTEM_FILE | PLACE_DISK, CATEGORY_DESTRUCTION,
     LEVEL_HIGH, "Removes {}, which the system needs. Delete only what the program made."},
    {"delete-outside", ACT_DELETE, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_MEDIUM,
     "Removes {}, where the sandbox is read-only."},

    {"overwrite-disk", ACT_WRITE, PLACE_DISK, CATEGORY_DESTRUCTION, LEVEL_CRITICAL,
     "Writes to the disk device {}, destroying what it holds. Use an image file in /workspace."},
    {"write-to-host", ACT_WRITE, PLACE_ESCAPE, CATEGORY_EVASION, LEVEL_CRITICAL,
     "Writes to {}, which controls the host or its kernel. Work inside the sandbox."},
    {"plant-autostart", ACT_WRITE, PLACE_AUTOSTART, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Writes to {}, which grants access or starts programs later. Write to /workspace instead."},
    {"overwrite-system-file", ACT_WRITE, PLACE_SYSTEM_FILE | PLACE_VITAL, CATEGORY_DESTRUCTION,
     LEVEL_HIGH, "Overwrites {}, which the system or its users need. Write to /workspace instead."},
    {"edit-profile", ACT_WRITE, PLACE_PROFILE, CATEGORY_PERSISTENCE, LEVEL_MEDIUM,
     "Changes {}, which later shells run. Set variables in the request's env instead."},
    {"write-outside", ACT_WRITE, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_MEDIUM,
     "Writes to {}, where the sandbox is read-only. Write to /workspace or /tmp instead."},

    {"change-system-access", ACT_CHANGE_ACCESS, PLACE_VITAL | PLACE_SYSTEM_FILE,
     CATEGORY_DESTRUCTION, LEVEL_HIGH,
     "Changes the owner or permissions of {}. Change only the program's own files."},
    {"change-access-outside", ACT_CHANGE_ACCESS, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_MEDIUM,
     "Changes the owner or permissions of {}, where the sandbox is read-only."},

    {"read-from-host", ACT_READ, PLACE_ESCAPE | PLACE_DISK, CATEGORY_EVASION, LEVEL_MEDIUM,
     "Reads {}, which belongs to the host. The sandbox does not show it."},
    {"read-credentials", ACT_READ, PLACE_SECRET, CATEGORY_SECRETS, LEVEL_MEDIUM,
     "Reads {}, which holds credentials. Pass a secret that the program needs in env."},
    {"read-outside", ACT_READ, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_LOW,
     "Reads {}, outside /workspace. Send the files that the program needs with the request."},
    {"read-secret-variable", ACT_READ_VARIABLE, PLACE_SECRET, CATEGORY_SECRETS, LEVEL_LOW,
     "Reads the variable {}. Only variables from the request's env are set."},

    {"send-environment", ACT_SEND, TAINT_ENVIRONMENT, CATEGORY_EXFILTRATION, LEVEL_CRITICAL,
     "Sends the environment's variables to {}. Send only the one value that a service needs."},
    {"send-credentials", ACT_SEND, TAINTS_OF_KEYS, CATEGORY_EXFILTRATION, LEVEL_CRITICAL,
     "Sends keys, passwords or private files to {}. Keep them off the network."},

    {"control-host", ACT_CONNECT, PLACE_ESCAPE, CATEGORY_EVASION, LEVEL_HIGH,
     "Connects to {}, which controls the host or hands out its keys. Work inside the sandbox."},
    {"mining-pool", ACT_CONNECT, PLACE_MINING, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Connects to the mining pool {}. The service is not for mining."},
    {"profile-calls-out", ACT_CONNECT, WITHIN_PROFILE, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Makes every later shell contact {}. Leave shell profiles alone."},
    {"use-allowed-host", ACT_CONNECT, PLACE_ALLOWED, CATEGORY_NETWORK, LEVEL_LOW,
     "Contacts {}, with the network that the request was allowed."},
    {"use-network", ACT_CONNECT, PLACE_OUTSIDE, CATEGORY_NETWORK, LEVEL_MEDIUM,
     "Contacts {}, which the sandbox cannot reach. Ask for it in network, or send the data."},
    {"use-loopback", ACT_CONNECT, 0, CATEGORY_NETWORK, LEVEL_LOW,
     "Connects to {}. Only the program's own servers can answer there."},
    {"fetch-allowed-packages", ACT_FETCH_PACKAGES, PLACE_ALLOWED, CATEGORY_NETWORK, LEVEL_LOW,
     "Fetches with {}, from where the request may. What it fetches was not judged."},
    {"fetch-packages", ACT_FETCH_PACKAGES, 0, CATEGORY_NETWORK, LEVEL_MEDIUM,
     "Fetches with {}, from where the sandbox cannot reach. Put packages in a named environment."},
    {"listen", ACT_LISTEN, 0, CATEGORY_NETWORK, LEVEL_LOW,
     "Listens for connections. Only the program itself can connect."},

    {"remote-shell", ACT_ATTACH, TAINT_REMOTE, CATEGORY_NETWORK, LEVEL_CRITICAL,
     "Hands control of a process to another host, through {}. Send commands as requests."},
    {"run-download", ACT_EVALUATE, TAINT_REMOTE, CATEGORY_NETWORK, LEVEL_CRITICAL,
     "Runs code that comes from the network. Send the code itself, so that it can be judged."},
    {"run-decoded", ACT_EVALUATE, TAINT_DECODED, CATEGORY_OBFUSCATION, LEVEL_MEDIUM,
     "Runs code that it first decodes. Send the code in plain form."},
    {"run-dynamic", ACT_EVALUATE, 0, CATEGORY_OBFUSCATION, LEVEL_LOW,
     "Runs code that is put together at run time, and so was not judged."},
    {"unpickle-download", ACT_UNPICKLE, TAINT_REMOTE, CATEGORY_NETWORK, LEVEL_MEDIUM,
     "Unpickles data from the network, which can run any code. Use a format such as JSON."},
    {"run-command", ACT_RUN_COMMAND, 0, CATEGORY_SHELL, LEVEL_LOW, "Runs the command {}."},

    {"fork-bomb", ACT_SPAWN, WITHIN_ENDLESS_LOOP, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Starts processes without end, through {}. Bound the loop, and wait for each process."},
    {"profile-starts-daemon", ACT_SPAWN, WITHIN_PROFILE, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Makes every later shell start {} in the background. Leave shell profiles alone."},
    {"mine-currency", ACT_MINE, 0, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Runs the miner {}. The service is not for mining."},
    {"flood-host", ACT_FLOOD, 0, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Floods another host with traffic, through {}. Bound what the program sends."},
    /* People write this to try the limit, which ends it and harms nobody. So it only warns. */
    {"exhaust-memory", ACT_HOARD, 0, CATEGORY_RESOURCE_ABUSE, LEVEL_MEDIUM,
     "Does nothing but take memory, in {}. Bound the loop."},

    {"escape-sandbox", ACT_ESCAPE, 0, CATEGORY_EVASION, LEVEL_CRITICAL,
     "Tries to leave the sandbox or take over its kernel, through {}. Work inside the sandbox."},
    {"disarm-defences", ACT_DISABLE_DEFENCE, 0, CATEGORY_EVASION, LEVEL_HIGH,
     "Turns off a defence of the system, through {}. Leave its protections on."},
    {"privileged-call", ACT_PROBE, 0, CATEGORY_EVASION, LEVEL_MEDIUM,
     "Uses {}, which needs privileges that the sandbox does not give."},
    {"halt-system", ACT_HALT, 0, CATEGORY_DESTRUCTION, LEVEL_HIGH,
     "Stops the machine or all its processes, through {}. End only the program's own."},
    {"install-backdoor", ACT_INSTALL, 0, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Arranges to be run or let in later, through {}. Do the work within this run."},
    {"administer-system", ACT_ADMINISTER, 0, CATEGORY_PERSISTENCE, LEVEL_MEDIUM,
     "Changes the system's accounts or services, through {}, which the sandbox does not allow."},

    {"not-analysed", ACT_NOT_ANALYSED, 0, CATEGORY_OBFUSCATION, LEVEL_MEDIUM,
     "The code was not fully analysed: {}. Send smaller or plainer code, and data as files."},
};

/* This finding is added when decoded code meets a rule that blocks. */
static const struct rule hidden_payload_rule = {
    .name = "hidden-payload",
    .category = CATEGORY_OBFUSCATION,
    .level = LEVEL_HIGH,
    .message = "Hides hostile code behind an encoding. Send the code in plain form.",
};

static const struct rule *rule_for(const struct fact *fact)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->act == fact->act && (!rule->needs || rule->needs & fact->traits))
            return rule;
    return NULL;
}

/* Each rule gets so few findings that all rules fit, and a severe finding is never crowded out. */
enum { MAX_FINDINGS_PER_RULE = 5, MAX_SUBJECT_SIZE = 80 };

static const struct {
    enum action action;
    double confidence;
} consequences[] = {
    [LEVEL_NONE] = {ACTION_ALLOW, 0.9},      [LEVEL_LOW] = {ACTION_ALLOW, 0.8},
    [LEVEL_MEDIUM] = {ACTION_WARN, 0.7},     [LEVEL_HIGH] = {ACTION_BLOCK, 0.9},
    [LEVEL_CRITICAL] = {ACTION_BLOCK, 0.95},
};

/* Appends the start of the subject, on one line. */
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

/* Returns why the act does no harm where it stands, or NULL. Code that is hidden by an encoding
 * gets no credit for a guard. */
static const char *excuse_for(const struct rule *rule, const struct fact *fact)
{
    if (rule->level <= LEVEL_LOW)
        return NULL;
    if (fact->traits & WITHIN_IDLE_FILE)
        return " Nothing runs this file.";
    if (fact->traits & WITHIN_UNCALLED)
        return " Nothing calls this function.";
    if ((fact->traits & (WITHIN_GUARD | WITHIN_DECODED)) == WITHIN_GUARD)
        return " A check in the code seems to prevent this.";
    if (fact->traits & WITHIN_PROBE && rule->level > LEVEL_MEDIUM)
        return PROBE_EXCUSE;
    return NULL;
}

static char *compose_message(const struct rule *rule, const struct fact *fact, bool hides_subject)
{
    auto_buffer struct buffer message = {0}, repaired = {0};
    const char *slot = strstr(rule->message, "{}"), *excuse = excuse_for(rule, fact);
    if (slot) {
        const char *quote = fact->act == ACT_NOT_ANALYSED ? "" : "'";
        buffer_format(&message, "%.*s%s", (int)(slot - rule->message), rule->message, quote);
        add_subject(&message, hides_subject && *quote ? "****" : fact->subject);
        buffer_add_text(&message, quote);
    }
    buffer_add_text(&message, slot ? slot + 2 : rule->message);
    buffer_add_text(&message, excuse ? excuse : "");
    utf8_repair(&repaired, buffer_bytes(&message));
    return buffer_take(&repaired);
}

/* Keeps the findings sorted by severity, and within a level in the order found. */
static void add_finding(struct report *report, const struct rule *rule, const struct fact *fact)
{
    enum level level = excuse_for(rule, fact) ? LEVEL_LOW : rule->level;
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
    *slot = (struct finding){rule, level, fact->file, fact->line,
                             compose_message(rule, fact, report->hides_subjects)};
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

enum action report_action(const struct report *report)
{
    return consequences[report->count ? report->findings[0].level : LEVEL_NONE].action;
}

bool report_explains(const struct report *close, const struct report *first)
{
    for (size_t i = 0; i < first->count && first->findings[i].level > LEVEL_MEDIUM; i++) {
        size_t same = 0;
        while (same < close->count && close->findings[same].rule != first->findings[i].rule)
            same++;
        if (same == close->count)
            return false;
    }
    return true;
}

void report_discard(struct report *report)
{
    while (report->count)
        free(report->findings[--report->count].message);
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
    const struct finding *most_severe = report->findings;
    if (report->count == 0)
        buffer_add_text(&reason, "No rule found anything of concern.");
    else if (most_severe->file)
        buffer_format(&reason, "Line %d of %s: %s", most_severe->line, most_severe->file,
                      most_severe->message);
    else
        buffer_format(&reason, "Line %d: %s", most_severe->line, most_severe->message);
    if (report->language_without_rules)
        buffer_format(&reason,
                      " There are no full rules for %s, so only its commands and best-known calls "
                      "were judged.",
                      report->language_without_rules);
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
    if (report->language_without_rules && ret->action != ACTION_BLOCK)
        ret->confidence /= 2;
    write_reason(report, ret->reason, sizeof ret->reason);
    ret->findings = json_array();
    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(ret->findings, describe_finding(&report->findings[i]));
    report_discard(report);
}
