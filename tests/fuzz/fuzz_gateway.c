/* All that the gateway reads: a program's DNS queries and connections, and replies to be masked. A
 * connection runs between two socket pairs, so nothing is sent anywhere. */
#include <fcntl.h>
#include <sys/param.h>

#include "base/io.h"
#include "fuzz.h"
#include "network/authority.h"
#include "network/gateway/mask.h"
#include "network/gateway/serve.h"
#include "network/gateway/tls.h"
#include "sandbox/dns.h"

#define HOST "a.test"
enum { OTHER_PORT = 8080 };

static struct attachment *start(void)
{
    static struct buffer certificate, key, policy;
    struct error err;
    must(authority_create(&certificate, &key, &err) >= 0);
    const struct gateway_settings settings = {
        .trust_store = "", .authority = certificate.data, .authority_key = key.data};
    must(tls_start(&settings, &err) >= 0);
    connections_set_capacity(16);
    /* The name leads to an address that is refused, so a second connection is never made. */
    const struct strings resolves = {(char *[]){HOST "=127.0.0.1"}, 1};
    must(address_policy_parse(&(struct strings){0}, &resolves, 0, &gateway_own_dialer.addresses,
                              &err) >= 0);
    gateway_own_dialer.proxy = "";

    struct ledger *ledger = NEW(struct ledger);
    memcpy(ledger->names[0], HOST, sizeof HOST);
    wire_add_strings(&policy, &(struct strings){(char *[]){"*.test", HOST ":8080"}, 2});
    return attachment_new(-1, ledger, buffer_bytes(&policy));
}

/* Returns what reaches the host. */
static char *carry(struct attachment *attachment, struct bytes sent, int port)
{
    int client[2], upstream[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, client) == 0 &&
         socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, upstream) == 0);
    auto_close int program = client[1], host = upstream[1];
    /* Each small write takes much room in a Unix socket, and nothing reads until the end. */
    (void)setsockopt(upstream[0], SOL_SOCKET, SO_SNDBUF, &(int){1 << 20}, sizeof(int));
    struct connection *connection =
        connection_admit(attachment, client[0], ledger_address_of(0), port);
    must(connection != NULL);
    connection->upstream = upstream[0];

    /* The input comes in two pieces. */
    size_t first = MIN(piece_size_for(sent.size), sent.size);
    buffer_add(&connection->unread, sent.data, first);
    must(write_all(program, bytes_after(sent, first)) == 0);
    must(shutdown(program, SHUT_WR) == 0 && shutdown(host, SHUT_WR) == 0);
    connection_serve(connection);
    connection_free(connection);
    struct buffer received = {0};
    (void)read_all(host, SIZE_MAX, &received);
    return buffer_take(&received);
}

static void check_first_host(const char *received)
{
    const char *end = strstr(received, "\r\n\r\n"), *header = strcasestr(received, "\nHost:");
    if (end && header && header<end && * received> ' ')
        must(!strncasecmp(header, "\nHost: " HOST, strlen("\nHost: " HOST)) ||
             strpbrk(header,
                     "\xc2\xc3\xcd\xe1\xe2\xe3\xef\xf0\xf3")); /* A name may be in Unicode. */
}

/* However a stream is cut and wherever it pauses, it is masked as if it had come whole. */
static void mask_in_pieces(struct bytes input)
{
    auto_mask struct mask mask = {0};
    mask_add_secret(&mask, "aba/\"abab", "<first>");
    mask_add_secret(&mask, "ab", "<second>");
    auto_free char *whole = mask_text(&mask, input);
    auto_buffer struct buffer masked = {0};
    for (struct bytes rest = input; rest.size;) {
        struct bytes piece = {rest.data, MIN(piece_size_for(input.size), rest.size)};
        mask_write(&mask, piece, &masked);
        if (*piece.data & 1)
            mask_pause(&mask, &masked);
        rest = bytes_after(rest, piece.size);
    }
    mask_end(&mask, &masked);
    must(!strcmp(whole, buffer_bytes(&masked).data) && !bytes_contain(buffer_bytes(&masked), "ab"));
}

FUZZ(input)
{
    static struct attachment *attachment;
    if (!attachment)
        attachment = start();
    attachment->ledger->name_count = 1;
    attachment->ledger->bytes_left = INT32_MAX;

    auto_free unsigned char *packet = xcalloc(DNS_PACKET_SIZE, 1);
    size_t size = MIN(input.size, DNS_PACKET_SIZE);
    memcpy(packet, input.data, size);
    must(attachment_answer_query(attachment, packet, size) <= DNS_PACKET_SIZE);

    auto_strings struct strings patterns = {0};
    struct error err;
    if (host_patterns_add(&patterns, input.data, HOST_NAMES_AND_ADDRESSES, "host", &err) >= 0)
        must(host_patterns_add(&patterns, patterns.items[0], HOST_NAMES_AND_ADDRESSES, "host",
                               &err) >= 0 &&
             patterns.count == 1 && host_patterns_cover(&patterns, patterns.items[0]));

    auto_free char *on_the_web = carry(attachment, input, HTTP_PORT);
    check_first_host(on_the_web);
    free(carry(attachment, input, OTHER_PORT));
    mask_in_pieces(input);
}
