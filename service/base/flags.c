#include "base/flags.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

static int set_integer(const struct flag *flag, const char *source, const char *value,
                       struct error *err)
{
    int64_t number = 0;
    if (!parse_integer(value, &number) || number < flag->min || number > flag->max)
        return refuse_field(err, source,
                            "expected an integer from %" PRId64 " to %" PRId64 ", got \"%s\"",
                            flag->min, flag->max, value);
    *(int64_t *)flag->target = number;
    return 0;
}

static int choose(const char *const *choices, const char *source, const char *value,
                  struct error *err)
{
    int index = name_index(choices, value);
    if (index >= 0)
        return index;
    auto_buffer struct buffer list = {0};
    add_name_list(&list, choices);
    return refuse_field(err, source, "expected %s, got \"%s\"", list.data, value);
}

/* `source` is the flag or variable as the user wrote it. */
static int set_value(const struct flag *flag, const char *source, const char *value,
                     struct error *err)
{
    static const char *const off_and_on[] = {"false", "true", "0", "1", "no", "yes", NULL};
    int index = 0;
    switch (flag->type) {
    case FLAG_TEXT:
        if (!*value)
            return refuse_field(err, source, "expected %s, got nothing", flag->placeholder);
        *(const char **)flag->target = value;
        break;
    case FLAG_INTEGER:
        return set_integer(flag, source, value, err);
    case FLAG_CHOICE:
        index = choose(flag->choices, source, value, err);
        if (index >= 0)
            *(int *)flag->target = index;
        break;
    case FLAG_SWITCH:
        index = choose(off_and_on, source, value, err);
        *(bool *)flag->target = index % 2 == 1;
        break;
    case FLAG_LIST:
        strings_add(flag->target, value);
        break;
    }
    return index < 0 ? index : 0;
}

static char *variable_name(const struct flag *flag)
{
    char *name = xformat("CORDON_%s", flag->name);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

static int set_without_flag(const struct flag *flag, struct error *err)
{
    auto_free char *variable = variable_name(flag);
    const char *value = getenv(variable);
    if (!value || !*value)
        return flag->default_value ? set_value(flag, flag->name, flag->default_value, err) : 0;
    if (flag->type != FLAG_LIST)
        return set_value(flag, variable, value, err);
    auto_free char *copy = xstrdup(value);
    char *rest = NULL;
    for (char *item = strtok_r(copy, ",", &rest); item; item = strtok_r(NULL, ",", &rest))
        strings_add(flag->target, item + strspn(item, " "));
    return 0;
}

static int find_flag(const struct flag *flags, const char *typed, struct error *err)
{
    auto_strings struct strings names = {0};
    for (int i = 0; flags[i].name; i++) {
        strings_add_owned(&names, xformat("--%s", flags[i].name));
        if (!strcmp(names.items[i], typed))
            return i;
    }
    if (!names.count)
        return refuse_field(err, typed, "this command takes no flags");
    return refuse_field(err, typed, "unknown flag; the nearest is %s",
                        nearest_name((const char *const *)names.items, typed));
}

/* Reads the flag at words[0], of `count` words. Returns how many it used. */
static int parse_flag(const struct flag *flags, char **words, int count, bool *given,
                      struct error *err)
{
    auto_free char *typed = xmemdup(words[0], strcspn(words[0], "="));
    int index = find_flag(flags, typed, err);
    if (index < 0)
        return index;
    const struct flag *flag = &flags[index];
    given[index] = true;

    const char *equals = strchr(words[0], '=');
    bool takes_next = !equals && flag->type != FLAG_SWITCH;
    if (takes_next && count < 2)
        return refuse_field(err, typed, "needs a value");
    int r = set_value(flag, typed, equals ? equals + 1 : takes_next ? words[1] : "true", err);
    return r < 0 ? r : 1 + takes_next;
}

int flags_parse(const struct flag *flags, int argc, char **argv, struct strings *operands,
                struct error *err)
{
    size_t count = 0;
    while (flags[count].name)
        count++;
    auto_free bool *given = xcalloc(count, sizeof *given);

    for (int i = 0, used = 1; i < argc; i += used) {
        used = 1;
        if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
            return FLAGS_WANT_HELP;
        if (argv[i][0] == '-' && argv[i][1])
            used = parse_flag(flags, argv + i, argc - i, given, err);
        else if (operands)
            strings_add(operands, argv[i]);
        else
            used = refuse(err, ERROR_INVALID_REQUEST, "unexpected argument \"%s\"", argv[i]);
        if (used < 0)
            return used;
    }
    for (size_t i = 0; i < count; i++) {
        int r = given[i] ? 0 : set_without_flag(&flags[i], err);
        if (r < 0)
            return r;
    }
    return 0;
}

void flags_print_help(const struct flag *flags, FILE *out)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        (void)fprintf(out, "  --%s", flag->name);
        for (size_t i = 0; flag->choices && flag->choices[i]; i++)
            (void)fprintf(out, "%c%s", i ? '|' : ' ', flag->choices[i]);
        if (flag->placeholder)
            (void)fprintf(out, " %s", flag->placeholder);
        (void)fprintf(out, "\n        %s", flag->help);
        if (flag->default_value)
            (void)fprintf(out, " (default %s)", flag->default_value);
        (void)fputc('\n', out);
    }
    (void)fputs("\nEach flag has a variable: --some-name is CORDON_SOME_NAME. The flag wins.\n",
                out);
}
