/* libmicrohttpd's callbacks for one request and its answer. */
#pragma once

#include <microhttpd.h>

/* This is called for the headers, for each piece of the body, and once more at its end. */
enum MHD_Result exchange_advance(void *unused, struct MHD_Connection *transport, const char *path,
                                 const char *method, const char *version, const char *piece,
                                 size_t *piece_size, void **state);

/* This is called after the answer has been sent, or the connection lost. */
void exchange_complete(void *unused, struct MHD_Connection *transport, void **state,
                       enum MHD_RequestTerminationCode how);
