/* Numbers as people read them. Each result is a value, so that it can stand in an argument list. */
#pragma once

#include <stdint.h>

struct words {
    char text[40];
};

struct words words_for_bytes(uint64_t bytes);      /* "10 MiB" */
struct words words_for_duration(uint64_t ns);      /* "102 ms" */
struct words words_for_address(uint64_t address);  /* "0x55d0c2a1d000" */
struct words words_for_protection(uint32_t flags); /* "rw", or "PROT_NONE" */
struct words words_for_signal(int number);         /* "SIGSEGV" */
struct words words_for_errno(int number);          /* "EACCES" */

static inline const char *one_or_many(uint64_t count, const char *one, const char *many)
{
    return count == 1 ? one : many;
}
