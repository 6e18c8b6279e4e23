#include "network/curl_helpers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/log.h"

void *curl_required(void *made)
{
    if (!made) {
        log_error("libcurl is out of memory");
        abort();
    }
    return made;
}

CURL *curl_handle_new(void)
{
    CURL *handle = curl_required(curl_easy_init());
    (void)curl_easy_setopt(handle, CURLOPT_USERAGENT, "cordon/" CORDON_VERSION);
    (void)curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    const char *certificates = getenv("SSL_CERT_FILE");
    if (certificates && *certificates)
        (void)curl_easy_setopt(handle, CURLOPT_CAINFO, certificates);
    return handle;
}

char *url_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    (void)curl_url_get(url, which, &part, 0);
    char *copy = xstrdup(part ? part : "");
    curl_free(part);
    return copy;
}

bool url_has_login(CURLU *url)
{
    auto_free char *user = url_part(url, CURLUPART_USER);
    auto_free char *password = url_part(url, CURLUPART_PASSWORD);
    return *user || *password;
}
