/* How init learns what was refused, and tells the server. None of this enforces anything: a call
 * that reaches init has been stopped already, and the resolver's absence would only be slower. */
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "sandbox/dns.h"
#include "sandbox/inside/inside.h"

/* Dropped if the server is not reading, so that a flood holds up only its own sandbox. */
static void tell_server(const struct init *init, const struct denial *denial)
{
    struct message message = {MESSAGE_DENIAL, .denial = *denial};
    (void)packet_send(init->control, &message, sizeof message, NULL, MSG_DONTWAIT);
}

void refuse_call(const struct init *init, const struct seccomp_notif *call)
{
    unsigned number = (unsigned)call->data.nr;
    int errnum = number < SYSCALL_NUMBERS ? init->order.filter.refusals[number] : 0;
    if (errnum)
        tell_server(init, &(struct denial){DENIAL_SYSCALL, call->data.nr});
    struct seccomp_notif_resp answer = {.id = call->id, .error = -(errnum ? errnum : ENOSYS)};
    (void)ioctl(init->refusals, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void answer_resolver(const struct init *init)
{
    static char last_ipv4_name[DNS_NAME_SIZE];
    unsigned char packet[512];
    struct sockaddr_in asker;
    socklen_t asker_size = sizeof asker;
    ssize_t size =
        recvfrom(init->resolver, packet, sizeof packet, 0, (struct sockaddr *)&asker, &asker_size);
    struct dns_question question;
    size_t answer_size = size > 0 ? dns_refuse(packet, (size_t)size, &question) : 0;
    if (!answer_size)
        return;

    /* One look-up asks for both kinds of address, and a reverse one reaches for nothing. */
    bool repeats = question.type == DNS_TYPE_AAAA && !strcmp(question.name, last_ipv4_name);
    if (!repeats && question.type != DNS_TYPE_PTR) {
        struct denial denial = {DENIAL_NETWORK};
        memcpy(denial.target, question.name, sizeof question.name);
        tell_server(init, &denial);
    }
    if (question.type == DNS_TYPE_A)
        memcpy(last_ipv4_name, question.name, sizeof question.name);
    (void)sendto(init->resolver, packet, answer_size, 0, (struct sockaddr *)&asker, asker_size);
}

void forward_denials(const struct init *init)
{
    enum { MOST_AT_ONCE = 64 };
    struct denial denial;
    for (int i = 0; i < MOST_AT_ONCE; i++) {
        ssize_t size = recv(init->denials, &denial, sizeof denial, 0);
        if (size < 0)
            return;
        if (size == sizeof denial)
            tell_server(init, &denial);
    }
}
