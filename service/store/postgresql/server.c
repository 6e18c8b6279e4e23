#include "store/postgresql/server.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "base/text.h"

#define URL_VARIABLE "CORDON_DATABASE_URL"
#define URL_FORM "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

enum { CAUSE_LOG_MS = 10000, MIN_SERVER_VERSION = 140000 };

static _Atomic bool is_away, withholds_causes;
static _Atomic int64_t next_cause_log;

/* A URL is the same whether or not a secret store put a BOM or a line end around it. */
static char *clean_url(void)
{
    struct bytes url = bytes_trim(utf8_without_bom(bytes_of(config.database_url)));
    return xmemdup(url.data, url.size);
}

/* A bare @ or / in a password makes the rest of it a part of the host, the port or the database's
 * name, which messages show. So does a URL that was cut off inside its password, as at a #. */
static bool has_stray_password(const PQconninfoOption *options)
{
    static const char *const shown[] = {"host", "port", "dbname", NULL};
    for (; options->keyword; options++) {
        if (!options->val || name_index(shown, options->keyword) < 0)
            continue;
        /* The directory of a socket may have one. */
        bool is_path = !strcmp(options->keyword, "host") && options->val[0] == '/';
        if (!is_path && strchr(options->val, '@'))
            return true;
        if (!strcmp(options->keyword, "port") && options->val[strspn(options->val, "0123456789,")])
            return true;
    }
    return false;
}

int pg_check_url(struct error *err)
{
    auto_free char *url = clean_url();
    if (!bytes_start_with(bytes_of(url), "postgresql://") &&
        !bytes_start_with(bytes_of(url), "postgres://"))
        return refuse_field(err, URL_VARIABLE, "expected " URL_FORM);
    char *problem = NULL;
    PQconninfoOption *options = PQconninfoParse(url, &problem);
    int r = 0;
    /* libpq quotes the part that it could not read, which may be the password. */
    if (!options)
        r = refuse_field(err, URL_VARIABLE, "is malformed (%.*s); expected " URL_FORM,
                         problem ? (int)strcspn(problem, ":\"\n") : 0, problem ? problem : "");
    else if (has_stray_password(options))
        r = refuse_field(err, URL_VARIABLE,
                         "is malformed; expected " URL_FORM
                         ". In a password, write @ as %%40 and / as %%2F");
    PQconninfoFree(options);
    PQfreemem(problem);
    return r;
}

/* The URL overrides what comes before it, and not what comes after. The keepalives find a
 * connection that a firewall or a dead host has dropped without a word. */
static const char *const keywords[] = {
    "fallback_application_name", "connect_timeout",      "keepalives_idle",
    "keepalives_interval",       "tcp_user_timeout",     "dbname",
    "client_encoding",           "target_session_attrs", NULL,
};
#define VALUES(url, kind_of_server) \
    ((const char *const[]){"cordon", "5", "10", "2", "15000", url, "UTF8", kind_of_server, NULL})

static void ignore_notice(__attribute__((unused)) void *context,
                          __attribute__((unused)) const char *message)
{
}

int pg_dial(PGconn **ret, struct error *err)
{
    auto_free char *url = clean_url();
    PGconn *handle = PQconnectdbParams(keywords, VALUES(url, "read-write"), true);
    if (PQstatus(handle) != CONNECTION_OK || PQsetnonblocking(handle, true) < 0 ||
        !PQenterPipelineMode(handle)) {
        int r = pg_fail_as_away(PQerrorMessage(handle), err);
        PQfinish(handle);
        return r;
    }
    /* libpq would print them between the lines of the log. */
    (void)PQsetNoticeProcessor(handle, ignore_notice, NULL);
    *ret = handle;
    return 0;
}

bool pg_may_come(void)
{
    auto_free char *url = clean_url();
    PGPing answer = PQpingParams(keywords, VALUES(url, "any"), true);
    if (answer != PQPING_OK)
        return answer != PQPING_NO_ATTEMPT;
    /* It is up. If it lets this user in, then it is read-only, or has only just started. */
    PGconn *handle = PQconnectdbParams(keywords, VALUES(url, "any"), true);
    bool is_admitted = PQstatus(handle) == CONNECTION_OK;
    PQfinish(handle);
    return is_admitted;
}

int pg_check_server(const PGconn *handle, struct error *err)
{
    if (PQserverVersion(handle) < MIN_SERVER_VERSION)
        return fail(err, ENOTSUP, "the database is PostgreSQL %s, and Cordon needs 14 or later",
                    PQparameterStatus(handle, "server_version"));
    /* SQL_ASCII stores the bytes that it is given, which does as well. */
    const char *encoding = PQparameterStatus(handle, "server_encoding");
    if (encoding && strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0)
        return fail(err, ENOTSUP,
                    "the database has the encoding %s, which cannot hold all text; make one with:"
                    " createdb --encoding UTF8 --locale C --template template0 NAME",
                    encoding);
    return 0;
}

/* libpq writes a line for each host that it tried, and indents its advice. */
int pg_fail_as_away(const char *cause, struct error *err)
{
    auto_buffer struct buffer lines = {0};
    for (size_t size; (size = strcspn(cause, "\n")); cause += size + (cause[size] != '\0'))
        if (*cause != '\t')
            buffer_format(&lines, "%s%.*s", lines.size ? "; " : "", (int)size, cause);
    return as_failure(error_set(err, ERROR_UNAVAILABLE, ENOTCONN, NULL,
                                "the database is unavailable: %s",
                                lines.size ? lines.data : "the connection broke"));
}

void pg_withhold_causes(bool withholds)
{
    withholds_causes = withholds;
}

void pg_withhold_cause(struct error *err)
{
    if (!withholds_causes)
        return;
    if (now_us() >= next_cause_log) {
        next_cause_log = deadline_in_ms(CAUSE_LOG_MS);
        log_warning("%s", err->message);
    }
    (void)pg_fail_as_away("no connection to it can be made", err);
}

void pg_mark_away(const struct error *cause)
{
    if (!atomic_exchange(&is_away, true))
        log_error("%s", cause->message);
}

void pg_mark_present(void)
{
    if (atomic_exchange(&is_away, false))
        log_info("the database is available again");
}

bool pg_is_away(void)
{
    return is_away;
}
