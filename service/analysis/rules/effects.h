/* The library functions that have an effect, as one table for each language. */
#pragma once

#include "analysis/rules/calls.h"

/* Which value of a call an effect is about. */
enum { FIRST = 0, SECOND = 1, THIRD = 2, RECEIVER = -1 };

struct callee {
    const char *owners; /* patterns for what comes before the last dot; "" for a global */
    const char *names;
    struct value (*effect)(struct scan *scan, const struct call *call, const struct callee *callee);
    int subject;
    enum act act;
    unsigned marks; /* added to the result */
};

/* Each ends with a row that has no names. Of two rows that fit, the earlier applies. */
extern const struct callee python_callees[], javascript_callees[], c_callees[];

#define EFFECT(name) \
    struct value name(struct scan *scan, const struct call *call, const struct callee *callee)

/* Values. */
EFFECT(gives_marks);  /* the result holds nothing of the arguments */
EFFECT(passes_on);    /* the result is the subject, with the arguments' marks */
EFFECT(carries);      /* the result is unknown, with the arguments' marks */
EFFECT(parses_data);  /* the same, but it is data: having been decoded no longer matters */
EFFECT(picks_member); /* of the receiver, by the subject */
EFFECT(takes_apart);
EFFECT(screens);  /* tests the subject, as a filter would */
EFFECT(searches); /* a list for the subject, or else the receiver for anything */
EFFECT(reads_variable);
EFFECT(notes_act); /* about the call itself */

/* Files. */
EFFECT(opens_file); /* the mode follows the subject */
EFFECT(reads_file);
EFFECT(writes_file); /* the other arguments are the content */
EFFECT(copies_file);
EFFECT(moves_file);
EFFECT(acts_on_path);
EFFECT(changes_mode); /* the mode follows the subject */
EFFECT(changes_directory);
EFFECT(changes_root);
EFFECT(archives_tree);

/* Streams: the subject is a file, a connection or a process. */
EFFECT(reads_stream);
EFFECT(writes_stream);
EFFECT(pipes_stream);
EFFECT(redirects_stream);

/* The network. */
EFFECT(connects); /* and sends the other arguments */
EFFECT(downloads_file);
EFFECT(listens);
EFFECT(sends);
EFFECT(sends_datagram);

/* Processes and code. */
EFFECT(runs_command);     /* a line of shell, or a list of words */
EFFECT(runs_program);     /* a path, and then its arguments */
EFFECT(replaces_process); /* the same, but the arguments start with the program's name */
EFFECT(evaluates);
EFFECT(runs_file);
EFFECT(unpickles);
EFFECT(signals);
