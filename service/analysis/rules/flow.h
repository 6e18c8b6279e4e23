/* Which code is reached, for the close reading of shell, JavaScript and C. In the first reading no
 * condition is decided, and all code counts as reached.
 *
 * A reader keeps one value for each variable, even where it could have several. That is good for
 * finding harm, but only a value that is *sure* may decide a condition. So each use of an unsure
 * value is counted, and whatever was worked out while that count rose is unsure too. */
#pragma once

#include "analysis/rules/value.h"

struct scan;

enum truth { UNDECIDED, IS_FALSE, IS_TRUE };

enum jump {
    JUMP_CONTINUE = 1 << 0,
    JUMP_BREAK = 1 << 1,
    JUMP_RETURN = 1 << 2,
    JUMP_THROW = 1 << 3,
    JUMP_EXIT = 1 << 4,
};

/* A stretch of code that may or may not run. What it assigns is sure only until it ends. */
struct region {
    bool has_ended;
    struct region *outer;
};

struct flow {
    bool is_stopped; /* No path leads to the code that is being read. */
    unsigned jumps;  /* The jumps that may have been taken, and have yet to land. */
    unsigned unsure_uses;
    struct region *region;
    unsigned clock;
    /* The clock when the innermost stretch of each kind began, or 0. */
    unsigned repeats_since, deferred_since;
};

enum stretch_kind {
    STRETCH_ONCE,
    STRETCH_REPEATED, /* It is read once, and may run any number of times. */
    STRETCH_DEFERRED, /* It may also run at any later time, as a callback does. */
};

struct stretch {
    struct flow outer;
};

static inline enum truth truth_of(bool holds)
{
    return holds ? IS_TRUE : IS_FALSE;
}

static inline enum truth truth_not(enum truth truth)
{
    return truth == UNDECIDED ? UNDECIDED : truth_of(truth == IS_FALSE);
}

static inline enum truth truth_and(enum truth left, enum truth right)
{
    if (left == IS_FALSE || right == IS_FALSE)
        return IS_FALSE;
    return left == right ? left : UNDECIDED;
}

static inline enum truth truth_or(enum truth left, enum truth right)
{
    return truth_not(truth_and(truth_not(left), truth_not(right)));
}

/* Returns `truth` if nothing unsure was used since `unsure_uses` was `mark`. */
enum truth flow_decide(const struct scan *scan, unsigned mark, enum truth truth);

/* Starts code that runs if `runs` holds. */
struct stretch flow_enter(struct scan *scan, enum stretch_kind kind, enum truth runs);
/* Goes back to where the stretch was entered. Returns whether its end may be reached, in order
 * or through one of the `landing` jumps. */
bool flow_leave(struct scan *scan, const struct stretch *stretch, unsigned landing);
/* Carries on after some stretches, if one of them may have been left. */
void flow_join(struct scan *scan, bool is_reached);
void flow_jump(struct scan *scan, enum jump jump);
/* Says that the code does something that may change its course in ways that are not followed. */
void flow_doubt(struct scan *scan);

/* Starts a variable, whose value was worked out since `mark`. */
void flow_declare(struct scan *scan, struct binding *variable, unsigned mark);
/* Returns false if the assignment is not reached, and the variable must keep its value. */
bool flow_assign(struct scan *scan, struct binding *variable, unsigned mark);
/* Notes a use. `is_reassigned` says that the source sets that name in more than one place. */
void flow_use(struct scan *scan, const struct binding *variable, bool is_reassigned);

/* Whether an extended regular expression matches. One that could be slow is left undecided. */
enum truth pattern_matches(const char *pattern, const char *text, bool ignores_case);
