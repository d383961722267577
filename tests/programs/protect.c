/* Calls of mprotect that fail, each for another reason, and calls that succeed. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "pages.h"
#include "scenario.h"

/* From Linux 6.3's <linux/prctl.h>. */
enum { SET_MDWE = 65, MDWE_REFUSE_EXEC_GAIN = 1 };

static char *new_page(void)
{
    return map_pages(1, RW);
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

SCENARIO(refused_by_mdwe)
{
    OK(prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0, 0, 0));
    OK(mprotect(new_page(), PAGE, PROT_READ));
    MUST(mprotect(new_page(), PAGE, RX) && errno == EACCES); // @refused_by_mdwe
}

SCENARIO(noexec_mount)
{
    OK(unshare(CLONE_NEWNS));
    OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    char folder[] = "noexec-XXXXXX", path[32];
    MUST(mkdtemp(folder));
    OK(mount("none", folder, "tmpfs", MS_NOEXEC, NULL));
    snprintf(path, sizeof(path), "%s/code", folder);
    char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open(path, O_RDWR | O_CREAT, 0600), 0);
    MUST(mprotect(page, PAGE, RX) && errno == EACCES); // @noexec_mount
}

SCENARIO(hole_in_the_middle)
{
    char *pages = map_pages(3, PROT_READ);
    OK(munmap(pages + PAGE, PAGE));
    MUST(mprotect(pages, 3 * PAGE, RW) && errno == ENOMEM); // @hole_in_the_middle
}

/* The range is mapped throughout, in two parts. */
SCENARIO(over_the_data_limit)
{
    const size_t bytes = 256 * MIB;
    char *pages = map_pages(bytes / PAGE, PROT_NONE);
    OK(mprotect(pages, PAGE, PROT_READ));
    OK(setrlimit(RLIMIT_DATA, &(struct rlimit){bytes / 2, bytes / 2}));
    MUST(mprotect(pages, bytes, RW) && errno == ENOMEM); // @over_the_data_limit
}

SCENARIO(too_many_mappings)
{
    size_t limit;
    FILE *sysctl = fopen("/proc/sys/vm/max_map_count", "r");
    MUST(sysctl && fscanf(sysctl, "%zu", &limit) == 1);
    char *page = map_pages(limit + 2, RW) + PAGE;
    for (size_t i = 0; i < limit / 8; i++, page += 2 * PAGE)
        OK(mprotect(page, PAGE, PROT_READ)); // @fewer-mappings
    while (!mprotect(page, PAGE, PROT_NONE)) // @too_many_mappings
        page += 2 * PAGE;
    MUST(errno == ENOMEM);
}

SCENARIO(private_copy_of_read_only_file)
{
    OK(mprotect(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0), PAGE, RW));
}

/* One call, reached by many stacks. */
SITE static void emit_code(char *page, int depth)
{
    if (depth)
        emit_code(page, depth - 1);
    else
        OK(mprotect(page, PAGE, RWX)); // @emit-code
}

SCENARIO(write_and_execute)
{
    char *page = new_page();
    REPEAT(20)
        emit_code(page, lap);
}

SCENARIO(mapped_write_and_execute)
{
    map_pages(1, RWX); // @mapped-rwx
}

/* Flips the pages of a code cache between rw and rx, and at last runs into the guard that it made first. */
SCENARIO(jit)
{
    enum { CACHE_PAGES = 512 };
    char *cache = map_pages(CACHE_PAGES + 1, RX);
    volatile char *guard = cache + CACHE_PAGES * PAGE;
    OK(mprotect((char *)guard, PAGE, PROT_NONE)); // @jit-guard
    REPEAT(atoi(arguments[0]) / 2) {
        char *page = cache + lap * 37 % CACHE_PAGES * PAGE;
        OK(mprotect(page, PAGE, RW));
        *page = (char)0xc3; /* ret */
        OK(mprotect(page, PAGE, RX));
        ((void (*)(void))page)();
    }
    checkpoint("compiled");
    *guard = 1;
}
