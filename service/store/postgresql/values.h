/* Parameters and columns in PostgreSQL's binary format. */
#pragma once

#include <libpq-fe.h>

#include "store/database.h"

enum { MAX_PARAMETERS = 128 };

/* These are the arrays that libpq takes. */
struct parameters {
    int count;
    size_t bytes;
    Oid types[MAX_PARAMETERS];
    const char *values[MAX_PARAMETERS];
    int sizes[MAX_PARAMETERS], formats[MAX_PARAMETERS];
    /* These hold the values that had to be converted. */
    uint64_t integers[MAX_PARAMETERS];
    char *copies[MAX_PARAMETERS];
};

/* `values` has at most MAX_PARAMETERS items. */
void parameters_fill(struct parameters *parameters, struct sql_values values);
void parameters_free(struct parameters *parameters);

/* Appends `sql` with $N for each ? and ?N, and returns the highest N. */
int number_parameters(struct buffer *out, const char *sql);

/* Call this once for a row, before the others. */
void pg_decode_row(PGresult *result, int row);
int64_t pg_integer(const PGresult *result, int row, int column);
struct bytes pg_bytes(const PGresult *result, int row, int column);
struct sql_value pg_payload(const PGresult *result, int row, int column);
