/* The types that a request's fields can have, for the table in request.c. */
#pragma once

#include "schema/request.h"

/* One row of the table. */
struct field {
    const char *name;
    const struct field_type *type;
    uint64_t uses;             /* It has 1 << use for each use that takes the field. */
    size_t in_job, in_session; /* These are the offsets of its member in the two structs. */
    bool required;
    int64_t defaults[REQUEST_USE_COUNT]; /* An integer or a boolean has one for each use. */
    int64_t min, max;                    /* These bound an integer, or a list's length. */
    const char *const *choices;          /* A choice has the names of its enum. */
    const char *encoding;    /* Bytes may have a second field that says "utf8" or "base64". */
    const char *synonyms[4]; /* A refusal of one of these names points to this field. */
    const char *refusals[REQUEST_USE_COUNT]; /* Each tells why that use does not take it. */
    /* Derives what follows from a job's field, and checks it against those in earlier rows. */
    int (*complete)(struct job_request *request, struct error *err);
};

/* One field of one request. */
struct field_value {
    const struct field *field;
    enum request_use use;
    void *member;
    struct strings *storage; /* The request's own, for bytes that nothing else owns. */
};

/* Only `read` and `show` are required. */
struct field_type {
    void (*set_default)(struct field_value value);
    /* Sets the member from an object that has the field. */
    int (*read)(struct field_value value, struct fields from, struct error *err);
    /* Validates the member, whoever has set it. */
    int (*check)(struct field_value value, struct error *err);
    /* Adds the field to a body, and makes the member borrow from that body or from `storage`. */
    void (*show)(struct field_value value, json_t *body);
    void (*free)(void *member);

    /* Converts the text of a query parameter. Without it, the field cannot be one. */
    json_t *(*from_query)(json_t *text);
    bool has_keys; /* Its query parameters are NAME.KEY. */
    /* Lays a job's value over a batch's. Without it, the job's value replaces the batch's. */
    json_t *(*merge)(json_t *defaults, json_t *own);
    /* Undoes the field's base64 in a body, where it is valid. */
    void (*decode)(const struct field *field, json_t *body);
};

/* Beside each type is the C type of its member. */
extern const struct field_type boolean_type;        /* bool */
extern const struct field_type integer_type;        /* int64_t */
extern const struct field_type choice_type;         /* an enum */
extern const struct field_type text_type;           /* const char *, which may be NULL */
extern const struct field_type bytes_type;          /* struct bytes */
extern const struct field_type optional_bytes_type; /* struct bytes, whose `data` may be NULL */
extern const struct field_type number_type;         /* double, which is negative if it is absent */
extern const struct field_type language_type;       /* const struct language * */
extern const struct field_type args_type;           /* struct strings */
extern const struct field_type env_type;            /* struct strings */
extern const struct field_type limits_type;         /* struct limits */
extern const struct field_type metadata_type;       /* json_t * */
extern const struct field_type callback_type;       /* struct callback */
extern const struct field_type files_type;          /* struct program; see files.c */
extern const struct field_type network_type;        /* struct network_access; see network.c */
extern const struct field_type secrets_type;        /* struct strings; see network.c */
extern const struct field_type tools_type;          /* json_t *, which is borrowed; see tools.c */

/* Lays one object over another, key by key. A null leaves the value beneath it. */
json_t *merge_objects(json_t *defaults, json_t *own);

/* Checks that a program's files fit with each other, the code and the limits. `main_file` is where
 * the code will be written, or NULL. */
int check_files_fit(const struct program *program, const char *main_file, struct error *err);
