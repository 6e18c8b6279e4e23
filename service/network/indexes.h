/* Where the mirror gets packages: the places that pip and npm would use for the service's own user.
 */
#pragma once

#include "base/error.h"
#include "base/wire.h"

/* These are what the two tools use when nothing else is set. */
#define DEFAULT_PYTHON_INDEX "https://pypi.org/simple/"
#define DEFAULT_NPM_REGISTRY "https://registry.npmjs.org/"

enum index_kind {
    INDEX_SIMPLE, /* It has a page for each Python project. */
    INDEX_FLAT,   /* This is one of pip's find-links: one page or folder, for all projects. */
    INDEX_NPM,
};

/* Each text may be empty, and none is NULL. */
struct package_index {
    enum index_kind kind;
    char *url;                /* It has no login. Unless the index is flat, it ends with a slash. */
    char *scope;              /* Such as "@example", for a registry that serves only that. */
    char *authorization;      /* This is the header's value. */
    char *proxy;              /* If empty, the service's https_proxy applies. */
    char *authorities;        /* These are trusted besides the service's trust store, as PEM. */
    char *client_certificate; /* It is PEM, and includes the key. */
    bool is_unverified;       /* The operator has turned off the check of its certificate. */
};

struct indexes {
    struct package_index *of;
    size_t count;
    struct strings secrets;    /* These are the logins, to be masked if an index echoes one. */
    struct strings host_paths; /* The indexes that are on this host need these. */
};

/* An error never quotes a URL, which may hold a password. */
int indexes_read(struct indexes *ret, struct error *err);
void indexes_free(struct indexes *indexes);
#define auto_indexes __attribute__((cleanup(indexes_free)))

void indexes_encode(const struct indexes *indexes, struct buffer *out);
void indexes_decode(struct wire_reader *reader, struct indexes *ret);

/* Appends "pip from HOST, HOST; npm from HOST", which shows no login and no token in a path. */
void indexes_describe(const struct indexes *indexes, struct buffer *out);

/* Whether it is named like a wheel or a source archive. */
bool is_python_archive(const char *name);
