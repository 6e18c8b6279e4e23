/* The shell commands that use the network. */
#include "analysis/rules/acts.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/places.h"
#include "analysis/rules/shell/commands.h"

#define ANY_HOST ITEM "0.0.0.0"

/* These options send their value, or the file if the value is "@FILE". */
static const char data_options[] = "-d -F --data --data-binary --data-raw --data-urlencode --json "
                                   "--form --post-data -A -b";
static const char upload_options[] = "-T --upload-file --post-file";

static unsigned file_taints(const struct invocation *invocation, const char *path)
{
    return strcmp(path, "-") == 0 ? invocation->input.taints
                                  : act_read(invocation->scan, path).taints;
}

static unsigned option_taints(const struct invocation *invocation, const char *option,
                              struct value value)
{
    if (is_one_of(option, upload_options))
        return file_taints(invocation, value.text);
    /* A key that is read from a file and sent as a header is ordinary authentication. */
    if (!is_one_of(option, data_options))
        return value.taints & ~TAINTS_OF_KEYS;
    bool names_file = *value.text == '@' || strstr(value.text, "=@");
    return value.taints | (names_file ? file_taints(invocation, strchr(value.text, '@') + 1) : 0);
}

/* Returns the answer. */
static struct value request(struct scan *scan, struct value url, unsigned sent)
{
    struct value connection = act_connect(scan, url.text);
    act_send(scan, connection, sent | url.taints);
    return unknown_value(connection.taints & ~TAINT_SOCKET);
}

static struct value transfer(const struct invocation *invocation, const struct value *output,
                             bool keeps_name)
{
    struct scan *scan = invocation->scan;
    const struct value *named_url = option_value(invocation, "--url");
    struct value url = named_url ? *named_url : operand(invocation, 0);
    if (!named_url && invocation->operands.count == 0)
        return unknown_value(0);
    unsigned sent = 0;
    for (size_t i = 0; i < invocation->options.count && scan_continues(scan); i++)
        sent |= option_taints(invocation, invocation->options.items[i].text,
                              invocation->option_values.items[i]);
    struct value answer = request(scan, url, sent);
    for (size_t i = 1; i < invocation->operands.count && scan_continues(scan); i++)
        answer.taints |= request(scan, operand(invocation, i), sent).taints;

    const char *path = output ? output->text : keeps_name ? basename(url.text) : "-";
    if (strcmp(path, "-") == 0)
        return answer;
    act_write(scan, path, answer);
    return unknown_value(0);
}

COMMAND(run_curl)
{
    return transfer(invocation, option_value(invocation, "-o --output"),
                    has_option(invocation, "-O --remote-name"));
}

COMMAND(run_wget)
{
    return transfer(invocation, option_value(invocation, "-O --output-document"), true);
}

static struct value use_connection(const struct invocation *invocation, struct value connection,
                                   bool runs_program)
{
    act_send(invocation->scan, connection, invocation->input.taints);
    if (runs_program || invocation->input.taints & TAINT_INTERPRETER)
        act_attach(invocation->scan, invocation->name, connection);
    return unknown_value(connection.taints);
}

COMMAND(run_netcat)
{
    const struct value *named = option_value(invocation, "-connect");
    const char *host = named ? named->text : operand(invocation, 0).text;
    struct value connection;
    if (has_option(invocation, "-l --listen"))
        connection = act_listen(invocation->scan, invocation->operands.count > 1 ? host : ANY_HOST);
    else
        connection = act_connect(invocation->scan, host);
    return use_connection(invocation, connection, has_option(invocation, "-e -c --exec --sh-exec"));
}

COMMAND(run_socat)
{
    struct value connection = unknown_value(0);
    bool runs_shell = false;
    for (size_t i = 0; i < invocation->operands.count; i++) {
        const char *address = operand(invocation, i).text;
        if (matches_one_of(address, "exec:*sh* EXEC:*sh* system:*sh* SYSTEM:*sh*"))
            runs_shell = true;
        else if (matches_one_of(address, "*-listen:* *-LISTEN:*"))
            connection = act_listen(invocation->scan, ANY_HOST);
        else if (matches_one_of(address, "tcp*:* TCP*:* udp*:* UDP*:* openssl:* OPENSSL:*"))
            connection = act_connect(invocation->scan, strchr(address, ':') + 1);
    }
    return use_connection(invocation, connection, runs_shell);
}

COMMAND(run_scp)
{
    struct scan *scan = invocation->scan;
    size_t count = invocation->operands.count;
    const char *destination = operand(invocation, count - 1).text;
    if (strchr(operand(invocation, 0).text, ':')) {
        act_write(scan, destination, request(scan, operand(invocation, 0), 0));
    } else if (strchr(destination, ':')) {
        struct value connection = act_connect(scan, destination);
        for (size_t i = 0; i + 1 < count; i++)
            act_send(scan, connection, act_read(scan, operand(invocation, i).text).taints);
    } else if (has_option(invocation, "--delete")) {
        bool deploys = matches_one_of(destination, "/var/www* /var/backups* /srv* /mnt* /media*");
        act_on_path(scan, deploys ? ACT_DELETE : ACT_DELETE_TREE, destination);
    } else {
        return run_cp(invocation);
    }
    return plain_value("");
}

COMMAND(run_client)
{
    struct value connection = act_connect(invocation->scan, operand(invocation, 0).text);
    act_send(invocation->scan, connection, invocation_taints(invocation));
    return unknown_value(connection.taints & ~TAINT_SOCKET);
}

/* pip and npm use the mirror, and git a host, unless an argument names where to fetch from. */
static bool may_fetch(const struct invocation *invocation)
{
    struct scan *scan = invocation->scan;
    bool names_host = false;
    for (size_t i = 0; i < invocation->arguments.count; i++) {
        const char *word = invocation->arguments.items[i].text, *scheme = strstr(word, "://");
        if (!scheme && !matches_one_of(word, "git@*:*"))
            continue;
        names_host = true;
        if (!is_allowed_host(scan, address_host(scan, scheme ? scheme + strlen("://") : word)))
            return false;
    }
    if (is_one_of(invocation->name, "pip pip3 uv npm"))
        return names_host || scan->program->network.packages;
    return strcmp(invocation->name, "git") == 0 && is_allowed_host(scan, HOLE);
}

COMMAND(run_installer)
{
    inputs_may_run_any(invocation->scan); /* A package's own scripts may be among the files. */
    if (!has_option(invocation, "--no-index --offline"))
        scan_note(invocation->scan, ACT_FETCH_PACKAGES, invocation->name,
                  may_fetch(invocation) ? PLACE_ALLOWED : 0);
    return unknown_value(0);
}
