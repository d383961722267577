/* Calls of mprotect that fail, each for another reason, and calls that succeed. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "scenario.h"
#include "seccomp.h"

enum { PAGE = 4096 };

static char *new_page(void)
{
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(page != MAP_FAILED);
    return page;
}

SCENARIO(unaligned)
{
    MUST(mprotect(new_page() + 1, PAGE, PROT_READ) && errno == EINVAL); // @unaligned
}

SCENARIO(unmapped)
{
    char *page = new_page();
    OK(munmap(page, PAGE));
    MUST(mprotect(page, PAGE, PROT_READ) && errno == ENOMEM); // @unmapped
}

SCENARIO(read_only_file)
{
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("/proc/self/exe", O_RDONLY), 0);
    MUST(mprotect(page, PAGE, PROT_READ | PROT_WRITE) && errno == EACCES); // @read_only_file
}

SCENARIO(unallocated_key)
{
    MUST(pkey_mprotect(new_page(), PAGE, PROT_READ, 13) && errno == EINVAL); // @unallocated_key
}

SCENARIO(refused_by_seccomp)
{
    char *page = new_page();
    filter_calls(SYS_mprotect, SYS_mprotect, SECCOMP_RET_ERRNO | EPERM);
    MUST(mprotect(page, PAGE, PROT_NONE) && errno == EPERM); // @refused_by_seccomp
}

SCENARIO(granted)
{
    char *page = new_page();
    REPEAT(1000) {
        OK(mprotect(page, PAGE, PROT_NONE));
        OK(pkey_mprotect(page, PAGE, PROT_READ | PROT_WRITE, -1));
    }
}
