/* What the service's own outgoing requests share. */
#pragma once

#include <curl/curl.h>
#include <stdbool.h>

/* Returns what one of libcurl's constructors made. They fail only for want of memory. */
void *curl_required(void *made);
/* Returns a handle that is safe on any thread, and trusts SSL_CERT_FILE if that is set. */
CURL *curl_handle_new(void);

/* Returns a part of the URL, or "" if it has none. The caller frees it. */
char *url_part(CURLU *url, CURLUPart which);
bool url_has_login(CURLU *url);
