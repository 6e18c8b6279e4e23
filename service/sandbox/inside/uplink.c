/* Gives a running sandbox its uplink: a way to listeners that the gateway holds.
 *
 *     the sandbox's network namespace            a new one, in which no process lives
 *     lo                                         lo    has all of SANDBOX_HOSTS_RANGE
 *     eth0  198.18.4.3 ------- veth pair ------- eth0  198.18.4.2
 *                                                a listener on each allowed port
 *
 * Neither namespace has any other device, so no packet can leave the two. The listeners have a
 * namespace of their own because the kernel lets no program bind every address on a port while
 * another socket of its namespace listens on that port.
 *
 * This runs in a short-lived child of the template. Init has given up its capabilities by now, but
 * the template's user owns the sandbox's user namespace, and regains them there by entering it.
 * The child is outside the sandbox's PID namespace, so no program can see it. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"

#define DEVICE "eth0"
#define SANDBOX_ADDRESS "198.18.4.3"
#define LISTENERS_ADDRESS "198.18.4.2"
/* The round trip takes no time, so small buffers are as fast as large ones. */
#define TCP_BUFFER_SIZES "4096 65536 524288"

enum { PAIR_BITS = 31, MTU = 65535, BACKLOG = 256, MAX_PROBES = 5000 };

static int server = -1;

static int require(int result, const char *step)
{
    if (result < 0)
        report_and_exit(server, step, errno);
    return result;
}

static int open_socket(int family, int type, int protocol)
{
    return require(socket(family, type | SOCK_NONBLOCK, protocol), "open a socket");
}

static in_addr_t mask_of(int bits)
{
    return htonl(~0U << (32 - bits));
}

static struct sockaddr socket_address(in_addr_t address, int port)
{
    union {
        struct sockaddr_in internet;
        struct sockaddr any;
    } both = {{AF_INET, htons((uint16_t)port), {address}}};
    return both.any;
}

/* Namespaces */

/* Devices that are made from now on get no IPv6 address, and so send nothing of their own. */
static void turn_off_ipv6(void)
{
    (void)write_setting_at(AT_FDCWD, "/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
}

static void enter_sandbox(int resolver)
{
    int network = require(ioctl(resolver, SIOCGSKNS), "find the sandbox's network namespace");
    int user = require(ioctl(network, NS_GET_USERNS), "find the sandbox's user namespace");
    require(setns(user, CLONE_NEWUSER), "enter the sandbox's user namespace");
    require(setns(network, CLONE_NEWNET), "enter the sandbox's network namespace");
    turn_off_ipv6();
}

/* Returns a descriptor of the new namespace. */
static int enter_new_namespace(void)
{
    require(unshare(CLONE_NEWNET), "create a network namespace");
    turn_off_ipv6();
    require(write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_rmem", TCP_BUFFER_SIZES),
            "bound the TCP buffers");
    require(write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_wmem", TCP_BUFFER_SIZES),
            "bound the TCP buffers");
    return require(open("/proc/self/ns/net", O_RDONLY), "open the new network namespace");
}

/* The veth pair */

struct link_request {
    struct nlmsghdr header;
    struct ifinfomsg link;
    char attributes[256];
};

static struct rtattr *add_attribute(struct link_request *request, unsigned short type,
                                    const void *data, size_t size)
{
    struct rtattr *attribute = (void *)((char *)request + request->header.nlmsg_len);
    *attribute = (struct rtattr){(unsigned short)RTA_LENGTH(size), type};
    memcpy(RTA_DATA(attribute), data, size);
    request->header.nlmsg_len += RTA_SPACE(size);
    return attribute;
}

/* Makes an attribute enclose all that was added after it. */
static void end_nest(struct link_request *request, struct rtattr *nest)
{
    nest->rta_len = (unsigned short)((char *)request + request->header.nlmsg_len - (char *)nest);
}

static int send_request(int netlink, const struct link_request *request)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;
    if (send(netlink, request, request->header.nlmsg_len, 0) < 0 ||
        recv(netlink, &answer, sizeof answer, 0) < 0)
        return -1;
    errno = -answer.result.error;
    return errno ? -1 : 0;
}

static struct link_request request_of(uint16_t type, uint16_t flags)
{
    struct link_request request = {
        {NLMSG_LENGTH(sizeof request.link), type, NLM_F_REQUEST | NLM_F_ACK | flags}};
    (void)add_attribute(&request, IFLA_IFNAME, DEVICE, sizeof DEVICE);
    return request;
}

/* Both ends have one hardware address, which is then all that they need to know without ARP. */
static void describe_end(struct link_request *request)
{
    static const unsigned char hardware_address[] = {2, 0, 0, 0, 0, 1};
    (void)add_attribute(request, IFLA_ADDRESS, hardware_address, sizeof hardware_address);
    (void)add_attribute(request, IFLA_MTU, &(uint32_t){MTU}, sizeof(uint32_t));
}

static void create_pair(int netlink, int other_namespace)
{
    /* The sandbox has one already if what it may reach has changed. */
    struct link_request request = request_of(RTM_DELLINK, 0);
    if (send_request(netlink, &request) < 0 && errno != ENODEV)
        require(-1, "remove the old veth pair");

    /* The kernel can take a second to notice a carrier if both ends have the same index. */
    request = request_of(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
    request.link.ifi_index = 100;
    struct ifinfomsg other_end = {.ifi_index = 101};
    describe_end(&request);
    struct rtattr *info = add_attribute(&request, IFLA_LINKINFO, "", 0);
    (void)add_attribute(&request, IFLA_INFO_KIND, "veth", sizeof "veth");
    struct rtattr *data = add_attribute(&request, IFLA_INFO_DATA, "", 0);
    struct rtattr *peer = add_attribute(&request, VETH_INFO_PEER, &other_end, sizeof other_end);
    (void)add_attribute(&request, IFLA_IFNAME, DEVICE, sizeof DEVICE);
    (void)add_attribute(&request, IFLA_NET_NS_FD, &other_namespace, sizeof other_namespace);
    describe_end(&request);
    end_nest(&request, peer);
    end_nest(&request, data);
    end_nest(&request, info);
    require(send_request(netlink, &request), "create a veth pair (is the veth module loaded?)");
}

/* Addresses and routes. `side` is any socket of the namespace that is meant. */

static void raise_device(int side, const char *name, const char *address, int bits)
{
    struct ifreq device = {.ifr_addr = socket_address(inet_addr(address), 0)};
    (void)snprintf(device.ifr_name, sizeof device.ifr_name, "%s", name);
    require(ioctl(side, SIOCSIFADDR, &device), "set an address");
    device.ifr_netmask = socket_address(mask_of(bits), 0);
    require(ioctl(side, SIOCSIFNETMASK, &device), "set a network mask");
    device.ifr_flags = IFF_UP | IFF_NOARP;
    require(ioctl(side, SIOCSIFFLAGS, &device), "raise a device");
}

static void route_to_listeners(int side)
{
    struct rtentry route = {
        .rt_dst = socket_address(inet_addr(SANDBOX_HOSTS_RANGE), 0),
        .rt_genmask = socket_address(mask_of(SANDBOX_HOSTS_RANGE_BITS), 0),
        .rt_gateway = socket_address(inet_addr(LISTENERS_ADDRESS), 0),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    require(ioctl(side, SIOCADDRT, &route), "add a route");
}

/* The end that was raised first drops packets until a kernel thread has noticed its carrier, and a
 * dropped SYN would cost the program a second. */
static void await_carrier(int sandbox_side, int listeners_side)
{
    struct sockaddr address = socket_address(inet_addr(LISTENERS_ADDRESS), 1);
    require(bind(listeners_side, &address, sizeof address), "bind a probe");
    for (int i = 0; i < MAX_PROBES; i++) {
        (void)sendto(sandbox_side, "", 1, 0, &address, sizeof address);
        if (ppoll(&(struct pollfd){listeners_side, POLLIN}, 1, &(struct timespec){0, i * 1000L},
                  NULL) > 0)
            return;
    }
    report_and_exit(server, "send through the veth pair", ETIMEDOUT);
}

/* The sockets that the server gets */

static void hand_over(int fd)
{
    if (message_send(server, &(struct message){MESSAGE_READY}, &(struct fds){{fd}, 1}) < 0)
        _exit(0);
}

/* This socket gets a copy of each SYN to a port that has no listener. The kernel itself refuses
 * that connection. */
static int watch_refused_tcp(const struct uplink_request *request)
{
    struct sock_filter code[UPLINK_MAX_PORTS + 6] = {
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0), /* X is now the size of the IP header. */
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 0, (uint8_t)(request->port_count + 2)),
        BPF_STMT(BPF_LD | BPF_H | BPF_IND, offsetof(struct tcphdr, th_dport)),
    };
    unsigned short length = 4;
    for (size_t left = request->port_count; left; left--)
        code[length++] = (struct sock_filter)BPF_JUMP(
            BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)request->ports[left - 1], (uint8_t)left, 0);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, UPLINK_PACKET_START_BYTES);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);

    int fd = open_socket(AF_INET, SOCK_RAW, IPPROTO_TCP);
    struct sock_fprog filter = {length, code};
    require(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), "set a filter");
    return fd;
}

static int listen_on(int port)
{
    int fd = open_socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr address = socket_address(INADDR_ANY, port);
    require(bind(fd, &address, sizeof address), "bind a listener");
    require(listen(fd, BACKLOG), "listen");
    return fd;
}

void uplink_serve(int server_socket, int resolver)
{
    server = server_socket;
    struct uplink_request request;
    require(close_others(&(struct fds){{server, resolver}, 2}), "close the template's descriptors");
    if (packet_receive(server, &request, sizeof request, NULL, 0) < 0 ||
        request.port_count > UPLINK_MAX_PORTS)
        report_and_exit(server, "understand the request", EBADMSG);

    enter_sandbox(resolver);
    int netlink = open_socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    int sandbox_side = open_socket(AF_INET, SOCK_DGRAM, 0);
    create_pair(netlink, enter_new_namespace());
    int listeners_side = open_socket(AF_INET, SOCK_DGRAM, 0);

    raise_device(sandbox_side, DEVICE, SANDBOX_ADDRESS, PAIR_BITS);
    raise_device(listeners_side, DEVICE, LISTENERS_ADDRESS, PAIR_BITS);
    /* A loopback device answers for the whole network of its address. */
    raise_device(listeners_side, "lo", SANDBOX_HOSTS_RANGE, SANDBOX_HOSTS_RANGE_BITS);
    route_to_listeners(sandbox_side);
    await_carrier(sandbox_side, listeners_side);

    hand_over(watch_refused_tcp(&request));
    hand_over(open_socket(AF_INET, SOCK_RAW, IPPROTO_UDP));
    for (size_t i = 0; i < request.port_count; i++)
        hand_over(listen_on(request.ports[i]));
    _exit(0);
}
