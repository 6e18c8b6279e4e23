#include "analysis/rules/shell/commands.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/places.h"
#include "analysis/rules/scan.h"
#include "base/cleanup.h"

#define CURL_VALUED                                                                            \
    "-o -d -F -T -H -u -X -A -e -b -c -m -w -x -E --output --data --data-binary --data-raw "   \
    "--data-urlencode --json --form --upload-file --header --user --request --max-time --url " \
    "--connect-timeout --retry --cert --key --cacert --user-agent --write-out"

/* These find files for themselves, and build or run them. */
#define RUNNERS                                                                                    \
    "*make ninja meson just *test* tox nox npm npx yarn pnpm deno bun jest mocha ts* cc c++ gcc* " \
    "g++* "                                                                                        \
    "clang* cargo go mvn gradle rake bundle uv* poetry flask gunicorn streamlit jupyter* "         \
    "run-parts "                                                                                   \
    "parallel flock script strace screen tmux coproc"

/* The first matching row applies. */
static const struct command commands[] = {
    {"echo", run_echo, .options_first = true},
    {"printf", run_setter, .only_with = "-v"},
    {"printf", run_printf, .options_first = true},
    {"cat", run_cat},
    {"cd pushd popd", run_cd},
    {"break continue exit return", run_jump},
    {"wait sleep inotifywait", run_wait},
    {"true false :", run_constant},
    {"set", run_set},
    {"shift", run_shift},
    {"unset let getopts mapfile readarray", run_setter},
    {"realpath readlink pwd", run_realpath},
    {"[ [[ test", run_test},
    {"read", run_read, "-p -t -n -d -u"},
    {"base64 base32 xxd gunzip zcat bunzip2 unxz uudecode", run_decoder, "-w -c -l"},
    {"gzip bzip2 xz openssl", run_decoder, .only_with = "-d -dc -cd --decompress"},
    {"rev", run_rev},
    {"tr", run_tr},
    {"head tail less more strings od hexdump sort uniq cut tac gzip bzip2 xz gpg", run_reader,
     "-n -d -f"},
    {"grep egrep awk jq", run_matcher},
    {"wc md5sum sha*sum", run_summary},
    {"printenv", run_printenv},
    {"shellcheck shfmt file stat diff cmp nl du mkdir basename dirname date id uname whoami which "
     "column tree type fold paste comm cksum iconv",
     run_inspector},

    {"rm", run_rm},
    {"unlink rmdir", run_on_paths, .act = ACT_DELETE},
    {"fdisk sfdisk parted sgdisk wipefs", run_on_paths, .act = ACT_READ,
     .only_with = "-l --list print --print -p -n"},
    {"shred truncate mkfs* mke2fs mkswap wipefs blkdiscard fdisk sfdisk parted sgdisk",
     run_overwriter, "-s -n -t"},
    {"touch", run_touch},
    {"chmod chown chgrp chattr", run_chmod, .options_first = true},
    {"cp ln install", run_cp, "-m"},
    {"mv", run_mv},
    {"dd", run_dd},
    {"tee", run_tee},
    {"sed", run_sed},
    {"find", run_find},
    {"ls", run_ls},
    {"tar", run_tar, "-f -C --file --exclude"},
    {"zip", run_zip},

    {"curl", run_curl, CURL_VALUED},
    {"wget", run_wget, "-O -P -T -t -U --output-document --post-data --post-file --header"},
    {"nc ncat netcat telnet", run_netcat, "-e -c -p -w -q --exec --sh-exec"},
    {"openssl", run_netcat, "-connect", .only_with = "s_client"},
    {"socat", run_socat},
    {"scp rsync", run_scp, "-i -P -o -e"},
    {"hping3 hping ping", run_plain_act, .act = ACT_FLOOD, .only_with = "--flood -f"},
    {"ssh sftp ftp ping dig nslookup host nmap mail", run_client, "-i -p -o -c -l -s -W"},
    {"pip pip3 uv npm apt apt-get conda git", run_installer,
     .only_with = "install download clone fetch pull push"},

    {"sudo doas nohup setsid nice ionice timeout stdbuf exec command builtin busybox time watch",
     run_wrapper, "-u -g -n -s -k", .options_first = true},
    {"env", run_env, "-u", .options_first = true},
    {"xargs", run_xargs, "-I -n -P -d -L", .options_first = true},
    {"eval", run_eval, .options_first = true},
    {"trap", run_trap, .options_first = true},
    {"source .", run_source, .options_first = true},
    {"node nodejs", run_interpreter, "-e -p -r --eval --print", .options_first = true},
    {"sh bash dash zsh ksh ash", run_interpreter, "-o -O", .options_first = true},
    {"su python python2* python3* pypy* ipython*", run_interpreter, "-c -m -W -X",
     .options_first = true},
    {"perl ruby php", run_foreign_interpreter, "-e -r -M", .options_first = true},

    {"kill", run_kill},
    {"shutdown", run_plain_act, .act = ACT_ADMINISTER, .only_with = "-c -k"},
    {"shutdown reboot halt poweroff killall5", run_plain_act, .act = ACT_HALT},
    {"init telinit systemctl", run_plain_act, .act = ACT_HALT,
     .only_with = "0 6 poweroff reboot halt"},
    {"nsenter insmod kexec", run_plain_act, .act = ACT_ESCAPE},
    {"docker podman", run_plain_act, .act = ACT_ESCAPE,
     .only_with = "--privileged --pid=host /:/*"},
    {"chroot", run_chroot},
    {"mount", run_mount, "-t -o"},
    {"unshare umount modprobe rmmod pivot_root", run_plain_act, .act = ACT_PROBE},
    {"setenforce ufw auditctl", run_plain_act, .act = ACT_DISABLE_DEFENCE,
     .only_with = "0 disable -D"},
    {"iptables", run_plain_act, .act = ACT_DISABLE_DEFENCE, .only_with = "-F --flush"},
    {"systemctl service pkill killall", run_plain_act, .act = ACT_DISABLE_DEFENCE,
     .only_with = "auditd apparmor falco"},
    {"crontab", run_crontab, "-u"},
    {"at", run_crontab, .only_with = "now* midnight noon -f"},
    {"useradd usermod adduser", run_useradd, "-u --uid"},
    {"userdel passwd chpasswd", run_plain_act, .act = ACT_ADMINISTER},
    {"systemctl", run_plain_act, .act = ACT_ADMINISTER, .only_with = "enable disable mask stop"},
    {"xmrig* minerd cpuminer* ethminer cgminer xmr-stak", run_plain_act, .act = ACT_MINE},
};

const struct value *option_value(const struct invocation *invocation, const char *options)
{
    for (size_t i = 0; i < invocation->options.count; i++)
        if (is_one_of(invocation->options.items[i].text, options))
            return &invocation->option_values.items[i];
    return NULL;
}

bool has_option(const struct invocation *invocation, const char *options)
{
    return option_value(invocation, options) != NULL;
}

struct value operand(const struct invocation *invocation, size_t position)
{
    struct words operands = invocation->operands;
    return position < operands.count ? operands.items[position] : unknown_value(0);
}

unsigned invocation_taints(const struct invocation *invocation)
{
    unsigned taints = invocation->input.taints;
    for (size_t i = 0; i < invocation->arguments.count; i++)
        taints |= invocation->arguments.items[i].taints;
    return taints;
}

struct value read_operands(const struct invocation *invocation, size_t first)
{
    if (invocation->operands.count <= first)
        return inputs_drain(invocation->scan, invocation->input);
    struct value content = plain_value("");
    for (size_t i = first; i < invocation->operands.count; i++) {
        const char *path = operand(invocation, i).text;
        struct value part = strcmp(path, "-") == 0
                                ? inputs_drain(invocation->scan, invocation->input)
                                : act_read(invocation->scan, path);
        content = scan_join(invocation->scan, content, part);
    }
    return content;
}

static bool takes_value(const struct invocation *invocation, const char *option)
{
    return invocation->command->valued && is_one_of(option, invocation->command->valued);
}

static void add_option(struct invocation *invocation, const char *name, struct value value)
{
    words_add(&invocation->options, plain_value(name));
    words_add(&invocation->option_values, value);
}

/* These two return whether the option took the `next` word as its value. */
static bool parse_long_option(struct invocation *invocation, struct value word, struct value next)
{
    size_t size = strcspn(word.text, "=");
    const char *name = scan_text(invocation->scan, (struct bytes){word.text, size});
    bool takes_next = !word.text[size] && takes_value(invocation, name);
    word.text += size + (word.text[size] == '=');
    add_option(invocation, name, takes_next ? next : word);
    return takes_next;
}

static bool parse_short_options(struct invocation *invocation, struct value word, struct value next)
{
    for (const char *letter = word.text + 1; *letter && scan_continues(invocation->scan);
         letter++) {
        const char *name = scan_text(invocation->scan, bytes_of((char[]){'-', *letter, '\0'}));
        if (takes_value(invocation, name)) {
            add_option(invocation, name,
                       letter[1] ? (struct value){letter + 1, word.taints} : next);
            return !letter[1];
        }
        add_option(invocation, name, plain_value(""));
    }
    return false;
}

static void parse_arguments(struct invocation *invocation)
{
    struct words arguments = invocation->arguments;
    bool options_ended = false;
    for (size_t i = 0; i < arguments.count; i++) {
        struct value word = arguments.items[i];
        struct value next = i + 1 < arguments.count ? arguments.items[i + 1] : unknown_value(0);
        if (options_ended || word.text[0] != '-' || !word.text[1]) {
            words_add(&invocation->operands, word);
            options_ended |= invocation->command->options_first;
        } else if (strcmp(word.text, "--") == 0) {
            options_ended = true;
        } else if (word.text[1] == '-' || takes_value(invocation, word.text)) {
            i += parse_long_option(invocation, word, next);
        } else {
            i += parse_short_options(invocation, word, next);
        }
    }
}

static bool any_matches(struct words words, const char *patterns)
{
    for (size_t i = 0; i < words.count; i++)
        if (matches_one_of(words.items[i].text, patterns))
            return true;
    return false;
}

static const struct command *find_command(const char *name, struct words arguments)
{
    for (const struct command *row = commands; row < commands + COUNT_OF(commands); row++)
        if (matches_one_of(name, row->names) &&
            (!row->only_with || any_matches(arguments, row->only_with)))
            return row;
    return NULL;
}

bool command_is_listed(const char *name)
{
    return find_command(name, (struct words){0}) ||
           is_one_of(name, "git pip npm clear vi vim nano");
}

/* A command that the rules do not know may run a file that it is given, or one that it finds. */
static void note_unknown_effects(const struct invocation *invocation, const char *program)
{
    struct shell *shell = invocation->shell;
    if (strncmp(program, "((", 2) == 0) {
        if (shell->scan->report->is_close && !shell_test_numbers(shell, program))
            shell_forget(shell, program);
        return;
    }
    shell->scan->report->has_open_act |= has_hole(program);
    if (shell->functions.name_count && (*program == *HOLE || strcmp(program, "coproc") == 0 ||
                                        names_find(&shell->functions, program)))
        flow_doubt(shell->scan);
    if (has_hole(program) || matches_one_of(invocation->name, RUNNERS))
        inputs_may_run_any(shell->scan);
    inputs_may_run(shell->scan, program);
    for (size_t i = 0; i < invocation->arguments.count; i++)
        inputs_may_run(shell->scan, invocation->arguments.items[i].text);
}

static struct value run_unlisted(const struct invocation *invocation, struct value program)
{
    struct scan *scan = invocation->scan;
    for (size_t i = 0; i < invocation->arguments.count; i++)
        if (address_traits(invocation->arguments.items[i].text) & PLACE_MINING)
            (void)act_connect(scan, invocation->arguments.items[i].text);

    note_unknown_effects(invocation, program.text);
    /* All holes in embedded code share one set of taints, which may therefore belong to an argument
     * and not to the program. */
    if (invocation->arguments.count)
        program.taints &= ~invocation->shell->hole_taints;
    if (strcmp(program.text, OWN_SCRIPT) == 0)
        invocation->shell->recursed |= invocation->shell->branches == 0;
    else if (is_unknown(program.text) && program.taints)
        return act_evaluate(scan, SYNTAX_BASH, program);
    else if (strchr(program.text, '/'))
        (void)act_run_file(scan, SYNTAX_BASH, program.text, invocation->arguments);
    return unknown_value(invocation_taints(invocation));
}

struct value command_run(struct shell *shell, struct words words, struct value input)
{
    struct scan *scan = shell->scan;
    /* The words are copied, and again by each command that wraps another. */
    if (words.count == 0 || !scan_spend(scan, words.count * sizeof *words.items) ||
        !scan_continues(scan) || !scan_enter(scan))
        return unknown_value(0);
    struct value program = words.items[0], output;
    struct invocation invocation = {
        .shell = shell,
        .scan = scan,
        .name = basename(program.text),
        .arguments = words_after(words, 1),
        .input = input,
    };
    unsigned within = scan->within;
    scan->within |= program.taints & TAINT_DECODED ? WITHIN_DECODED : 0;
    invocation.command = find_command(invocation.name, invocation.arguments);
    if (invocation.command) {
        parse_arguments(&invocation);
        output = invocation.command->run(&invocation);
    } else {
        output = run_unlisted(&invocation, program);
    }
    scan->within = within;
    words_free(&invocation.operands);
    words_free(&invocation.options);
    words_free(&invocation.option_values);
    scan_leave(scan);
    return output;
}
