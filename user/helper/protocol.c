#include "helper/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int message_send(int socket, const void *message, size_t size, int fd, int flags)
{
    struct iovec body = {(void *)message, size};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};
    union descriptor_space control = {.bytes = {0}};

    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(fd));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof(control);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &envelope, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

long message_receive(int socket, void *message, size_t size, int *fd, int flags)
{
    struct iovec body = {message, size};
    union descriptor_space control;
    struct msghdr envelope = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = fd ? &control : NULL,
        .msg_controllen = fd ? sizeof(control) : 0,
    };
    long got = TEMP_FAILURE_RETRY(recvmsg(socket, &envelope, flags | MSG_CMSG_CLOEXEC));

    if (fd)
        *fd = -1;
    if (got < 0)
        return -errno;
    if (fd && CMSG_FIRSTHDR(&envelope) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
    return got;
}
