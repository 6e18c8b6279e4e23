/* The files of a multipart/form-data body, piece by piece, over libmicrohttpd's parser. */
#pragma once

#include "api/http/server/request.h"

struct multipart_reader {
    /* It is called for each part named "file", before its content. `filename` may be empty. */
    int (*begin_file)(void *context, const char *filename, struct error *err);
    int (*add_content)(void *context, struct bytes piece, struct error *err);
    void *context;
};

struct multipart;

int multipart_open(struct request *request, struct multipart_reader reader, struct multipart **ret,
                   struct error *err);
int multipart_add(struct multipart *multipart, struct bytes piece, struct error *err);
/* Fails unless the body was whole. */
int multipart_finish(struct multipart *multipart, struct error *err);
/* It accepts NULL. */
void multipart_free(struct multipart *multipart);

/* Undoes the escapes with which clients fit a name between quotes. The caller frees it. */
char *multipart_unescape(const char *filename);
