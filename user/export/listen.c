#include "export/listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <string.h>

#include "base/util.h"

#define BACKLOG 128

/* Returns the host without its brackets, or NULL. `*port` is NULL if there is none. */
static char *split_address(const char *address, const char **port)
{
    bool bracketed = *address == '[';
    const char *host = address + bracketed;
    size_t length = strcspn(host, bracketed ? "]" : ":");

    if (bracketed && (!length || !host[length]))
        return NULL;
    const char *rest = host + length + bracketed;
    if (*rest && (*rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 0, UINT16_MAX, NULL, NULL)))
        return NULL;
    *port = *rest ? rest + 1 : NULL;
    return g_strndup(host, length);
}

bool listen_address_is_valid(const char *address)
{
    const char *port = NULL;
    g_autofree char *host = split_address(address, &port);

    return host && port;
}

static bool is_loopback_number(const char *host)
{
    struct in_addr four;
    struct in6_addr six;

    if (inet_pton(AF_INET, host, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, host, &six) == 1 &&
           (IN6_IS_ADDR_LOOPBACK(&six) || (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == IN_LOOPBACKNET));
}

bool listen_host_is_loopback(const char *header)
{
    const char *port;
    g_autofree char *host = split_address(header, &port);

    return host && (!g_ascii_strcasecmp(host, "localhost") || is_loopback_number(host));
}

static int open_socket(struct listening *listening, const struct addrinfo *wanted)
{
    AUTO_CLOSE int fd = socket(wanted->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_storage bound;
    socklen_t size = sizeof(bound);
    char host[64];
    char port[8];

    if (fd < 0)
        return -errno;
    /* A restart must not wait for the last run's connections to time out. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (wanted->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, wanted->ai_addr, wanted->ai_addrlen) || listen(fd, BACKLOG) ||
        getsockname(fd, (struct sockaddr *)&bound, &size))
        return -errno;
    if (getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV))
        return -EINVAL;
    snprintf(listening->address, sizeof(listening->address), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    listening->is_loopback = is_loopback_number(host);
    listening->socket = take_fd(&fd);
    return 0;
}

/* Returns 0, -errno, or -ENOENT for a name without an address. IPv4 comes first, as in Prometheus. */
static int open_host(struct listening *listening, const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    if (getaddrinfo(host, port, &hints, &found) || !found)
        return -ENOENT;
    const struct addrinfo *chosen = found;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    int error = open_socket(listening, chosen ?: found);
    freeaddrinfo(found);
    return error;
}

char *listen_open(struct listening *listening, const char *address)
{
    const char *port = NULL;
    g_autofree char *host = split_address(address, &port);
    int error = host && port ? open_host(listening, *host ? host : "::", port) : -EINVAL;

    if (error == -EAFNOSUPPORT && !*host)
        error = open_host(listening, "0.0.0.0", port);
    if (!error)
        return NULL;
    return g_strdup_printf(
        "cannot listen on %s: %s. %s", address, error == -ENOENT ? "no such host" : g_strerror(-error),
        error == -EADDRINUSE ? "Stop what holds the port (ss -ltnp shows it), or give --listen another"
        : error == -EACCES   ? "Give --listen a port from 1024 up"
                             : "Give --listen an address of this machine");
}
