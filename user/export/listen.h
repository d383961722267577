/* The exporter's listening socket. */
#pragma once

#include <stdbool.h>

struct listening {
    int socket;
    bool is_loopback;
    char address[80]; /* as bound, with the port that the kernel chose for port 0 */
};

/* ADDR:PORT, [IPV6]:PORT, or :PORT for every address. */
bool listen_address_is_valid(const char *address);

/* Returns NULL, or the cause and the remedy for the caller to free. */
char *listen_open(struct listening *listening, const char *address);

/* Whether a Host header can mean nothing but this machine, whatever DNS says. */
bool listen_host_is_loopback(const char *header);
