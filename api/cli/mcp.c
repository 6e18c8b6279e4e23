/* cordon mcp: MCP over stdio, for desktop clients. Standard output is the protocol's alone. */
#include <signal.h>

#include "api/cli/commands.h"
#include "api/compat/mcp/stdio/bridge.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/log.h"

COMMAND(mcp, "Serve MCP on standard input and output, for a desktop client");

static const char usage[] =
    "cordon mcp [FLAGS]\n\n"
    "Uses the service at --url, or else the one on this machine, with the key in CORDON_API_KEY.\n"
    "If none is running it starts its own, which takes the CORDON_ variables of `cordon serve`.";

static const char *url;
static struct upstream upstream;

static const struct flag flags[] = {
    {"url", FLAG_TEXT, &url, "URL", .help = "The service to use, and no other"},
    {"ca-cert", FLAG_TEXT, &upstream.ca_cert, "FILE", .help = "The certificate to trust for HTTPS"},
    {"listen", FLAG_TEXT, &config.listen, "HOST:PORT", "127.0.0.1:8787",
     "Where a service on this machine would be listening"},
    DATA_DIR_FLAG,
    {0},
};

/* A service that was named is never replaced by another, whose rules could be laxer. */
static int choose_service(struct own_service *own, struct error *err)
{
    if (url && !bytes_start_with(bytes_of(url), "http://") &&
        !bytes_start_with(bytes_of(url), "https://"))
        return refuse_field(err, "--url", "expected http://HOST:PORT or https://…, got \"%s\"",
                            url);
    auto_free char *local = xformat("http://%s", config.listen);
    upstream_set(&upstream, url ? url : local, getenv("CORDON_API_KEY"));
    enum presence presence = url ? PRESENCE_USABLE : upstream_probe(&upstream);
    /* With a key, that service is the one that was meant, and each request will say what is wrong.
     */
    if (presence == PRESENCE_USABLE || (presence == PRESENCE_REFUSES_KEY && upstream.key)) {
        log_info("Using the service at %s", upstream.url);
        return 0;
    }
    log_info("Starting a service for this client, since %s %s", local,
             presence == PRESENCE_NONE ? "has none" : "needs a key in CORDON_API_KEY");
    return own_service_start(own, &upstream, err);
}

int command_mcp(int argc, char **argv)
{
    struct error err;
    int r = flags_parse(flags, argc, argv, NULL, &err);
    if (r)
        return command_explain(r, usage, flags, &err);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)curl_global_init(CURL_GLOBAL_DEFAULT);

    struct own_service own = OWN_SERVICE_INIT;
    r = choose_service(&own, &err);
    if (r >= 0)
        r = bridge_run(&upstream, &own, &err);
    own_service_stop(&own);
    upstream_free(&upstream);
    curl_global_cleanup();
    return r < 0 ? command_fail(&err) : EXIT_SUCCESS;
}
