/* The address of a socket between kerntap's processes. It is abstract, so it needs no file, and any user can write to
 * it. */
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

struct socket_name {
    struct sockaddr_un address;
    socklen_t size;
};

static inline struct socket_name socket_name(const char *text) {
    struct socket_name name = {.address.sun_family = AF_UNIX};
    const int length = snprintf(name.address.sun_path + 1, sizeof name.address.sun_path - 1, "kerntap/%.90s", text);
    name.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return name;
}
