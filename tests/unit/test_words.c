#include <errno.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/util.h"
#include "base/words.h"

#define EXPECT(words, expected) assert_string_equal((words).text, expected)

static void sizes_have_a_decimal_only_below_ten(void **state UNUSED)
{
    EXPECT(words_for_bytes(0), "0 bytes");
    EXPECT(words_for_bytes(1), "1 byte");
    EXPECT(words_for_bytes(1023), "1023 bytes");
    EXPECT(words_for_bytes(1024), "1 KiB");
    EXPECT(words_for_bytes(1536), "1.5 KiB");
    EXPECT(words_for_bytes((10 << 20) - 1), "10 MiB");
    EXPECT(words_for_bytes((10 << 20) + (300 << 10)), "10 MiB");
    EXPECT(words_for_bytes(80ULL << 30), "80 GiB");
    EXPECT(words_for_bytes(UINT64_MAX), "16 EiB");
}

static void durations_take_the_unit_that_fits(void **state UNUSED)
{
    EXPECT(words_for_duration(0), "0 us");
    EXPECT(words_for_duration(12400), "12 us");
    EXPECT(words_for_duration(2500000), "2.5 ms");
    EXPECT(words_for_duration(102 * NS_PER_MS), "102 ms");
    EXPECT(words_for_duration(NS_PER_SECOND), "1 s");
    EXPECT(words_for_duration(119 * NS_PER_SECOND), "119 s");
    EXPECT(words_for_duration(150 * NS_PER_SECOND), "2.5 min");
    EXPECT(words_for_duration(7200 * NS_PER_SECOND), "2 h");
    EXPECT(words_for_duration(UINT64_MAX), "5124096 h");
}

static void addresses_are_in_hex(void **state UNUSED)
{
    EXPECT(words_for_address(0), "0x0");
    EXPECT(words_for_address(UINT64_MAX), "0xffffffffffffffff");
}

static void protections_are_letters_or_none(void **state UNUSED)
{
    EXPECT(words_for_protection(PROT_READ | PROT_WRITE | PROT_EXEC), "rwx");
    EXPECT(words_for_protection(PROT_READ | PROT_EXEC), "rx");
    EXPECT(words_for_protection(PROT_WRITE | PROT_GROWSDOWN), "w");
    EXPECT(words_for_protection(PROT_NONE), "PROT_NONE");
    EXPECT(words_for_protection(PROT_GROWSDOWN), "PROT_NONE");
}

static void signals_and_errors_without_a_name_keep_their_number(void **state UNUSED)
{
    EXPECT(words_for_signal(SIGSEGV), "SIGSEGV");
    EXPECT(words_for_signal(40), "SIG40");
    EXPECT(words_for_signal(INT_MIN), "SIG-2147483648");
    EXPECT(words_for_errno(EACCES), "EACCES");
    EXPECT(words_for_errno(4095), "errno 4095");
    EXPECT(words_for_errno(-1), "errno -1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_have_a_decimal_only_below_ten),
        cmocka_unit_test(durations_take_the_unit_that_fits),
        cmocka_unit_test(addresses_are_in_hex),
        cmocka_unit_test(protections_are_letters_or_none),
        cmocka_unit_test(signals_and_errors_without_a_name_keep_their_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
