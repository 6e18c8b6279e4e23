#include "analysis/rules/calls.h"

#include "base/cleanup.h"

enum { MAX_NAMES = 320 };

/* An index of one language's callees, with an entry for each of their names, sorted by name. */
static struct index {
    size_t count;
    struct entry {
        struct bytes name;
        const struct callee *callee;
    } entries[MAX_NAMES];
} python_index, javascript_index, c_index;

static struct index *const indexes[SYNTAX_COUNT] = {
    [SYNTAX_PYTHON] = &python_index,
    [SYNTAX_JAVASCRIPT] = &javascript_index,
    [SYNTAX_C] = &c_index,
    [SYNTAX_CPP] = &c_index,
};

static int compare_names(struct bytes left, struct bytes right)
{
    if (left.size != right.size)
        return left.size < right.size ? -1 : 1;
    return memcmp(left.data, right.data, left.size);
}

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct entry *left = left_entry, *right = right_entry;
    int order = compare_names(left->name, right->name);
    return order ? order : (int)(left->callee - right->callee);
}

static void build_index(struct index *index, const struct callee *callees)
{
    for (const struct callee *callee = callees; callee->names; callee++) {
        const char *names = callee->names;
        for (struct bytes name; next_word(&names, &name);) {
            if (index->count == MAX_NAMES)
                abort();
            index->entries[index->count++] = (struct entry){name, callee};
        }
    }
    qsort(index->entries, index->count, sizeof index->entries[0], compare_entries);
}

static void build_indexes(void)
{
    build_index(&python_index, python_callees);
    build_index(&javascript_index, javascript_callees);
    build_index(&c_index, c_callees);
}

static const struct index *index_of(enum syntax syntax)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, build_indexes);
    return indexes[syntax];
}

static const struct callee *find_callee(enum syntax syntax, const char *owner, struct bytes name)
{
    const struct index *index = index_of(syntax);
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_names(index->entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < index->count && bytes_equal(index->entries[low].name, name); low++) {
        const struct callee *callee = index->entries[low].callee;
        if (*owner ? matches_one_of(owner, callee->owners) : !*callee->owners)
            return callee;
    }
    return NULL;
}

void call_add_argument(struct call *call, struct argument argument)
{
    if (call->count < MAX_ARGUMENTS)
        call->arguments[call->count++] = argument;
    else
        call->arguments[MAX_ARGUMENTS - 1].value.taints |= argument.value.taints;
}

unsigned call_taints(const struct call *call)
{
    unsigned taints = call->receiver.taints;
    for (size_t i = 0; i < call->count; i++)
        taints |= call->arguments[i].value.taints;
    return taints & ~TAINT_FILE;
}

struct value call_judge(struct scan *scan, const struct call *call)
{
    const char *dot = strrchr(call->name, '.');
    const char *owner = "";
    if (dot)
        owner = scan_text(scan, (struct bytes){call->name, (size_t)(dot - call->name)});
    struct bytes name = bytes_of(dot ? dot + 1 : call->name);
    const struct callee *callee = bytes_start_with(bytes_of(owner), "ctypes.")
                                      ? find_callee(SYNTAX_C, "", name)
                                      : find_callee(call->syntax, owner, name);
    if (!callee)
        return unknown_value(call_taints(call));
    struct value result = callee->effect(scan, call, callee);
    result.taints |= callee->taints;
    return result;
}

static void list_names(struct buffer *out, const struct index *index, const char *sole_owner)
{
    for (const struct entry *entry = index->entries; entry < index->entries + index->count;
         entry++) {
        const char *owners = sole_owner ? sole_owner : entry->callee->owners;
        if (!*owners)
            owners = "builtins";
        for (struct bytes owner; next_word(&owners, &owner);)
            buffer_format(out, "%.*s.%.*s\n", (int)owner.size, owner.data, (int)entry->name.size,
                          entry->name.data);
    }
}

void calls_list_python_names(struct buffer *out)
{
    list_names(out, index_of(SYNTAX_PYTHON), NULL);
    list_names(out, index_of(SYNTAX_C), "ctypes.*");
}
