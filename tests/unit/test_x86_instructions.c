#include "helper/x86.h"

#include <string.h>

#include "fixtures/workshop.h"

/* An exact copy on the heap, so that ASan sees a read past the end. */
static uint8_t *from_hex(const char *hex, size_t *size)
{
    GByteArray *bytes = g_byte_array_new();

    for (; *hex; hex += *hex == ' ' ? 1 : 2)
        if (*hex != ' ')
            g_byte_array_append(
                bytes, &(uint8_t){g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1])}, 1);
    *size = bytes->len;
    uint8_t *exact = g_memdup2(bytes->data, bytes->len);
    g_byte_array_unref(bytes);
    return exact;
}

static void assert_slide(const char *hex, size_t expected)
{
    size_t size;
    g_autofree uint8_t *code = from_hex(hex, &size);

    if (x86_slide(code, size) != expected)
        fail_msg("%s slides by %zu, not %zu", hex, x86_slide(code, size), expected);
}

static void slides_to_the_first_emulated_instruction(UNUSED void **state)
{
    assert_slide("f30f1efa 55 c3", 4);                        /* endbr64; push %rbp */
    assert_slide("f30f1efa 4157 c3", 4);                      /* push %r15 */
    assert_slide("f30f1efa 90 c3", 4);                        /* nop */
    assert_slide("31c0 e900100000", 2);                       /* jmp to another function */
    assert_slide("4885ff 0f8401000000 c3 c3", 3);             /* test; near je */
    assert_slide("488b0500100000 4885c0 7501 c3 ff6078", 10); /* mov x(%rip),%rax; test; jne */
    assert_slide("4989d2 4c8b5c2408 53 c3", 8);               /* mov %rdx,%r10; mov 8(%rsp),%r11 */
    assert_slide("488d4708 53 c3", 4);                        /* lea 8(%rdi),%rax reads no memory */
    assert_slide("0f1f440000 55 c3", 5);                      /* old kernels step over a long nop */
}

static void stays_when_there_is_nothing_to_gain(UNUSED void **state)
{
    assert_slide("", 0);
    assert_slide("55 90 c3", 0);
    assert_slide("488b0500100000 ff6010", 0); /* mov; jmp *0x10(%rax) */
    assert_slide("31c0 c3 90", 0);
}

static void lands_only_on_what_every_kernel_emulates(UNUSED void **state)
{
    assert_slide("31c0 e800100000 90 c3", 0); /* call */
    assert_slide("31c0 6a01 90 c3", 0);       /* push $1 */
    assert_slide("31c0 4855 90 c3", 0);       /* rex.W push */
    assert_slide("31c0 6655 90 c3", 0);       /* push %bp */
    assert_slide("31c0 4190 90 c3", 0);       /* xchg %eax,%r8d */
    assert_slide("31c0 e300 90 c3", 0);       /* jrcxz */
    assert_slide("31c0 3e7400 90 c3", 0);     /* a hint on a branch, which the kernel refuses */
}

static void never_passes_a_change_to_what_the_probe_reads(UNUSED void **state)
{
    for (unsigned target = 0; target < 16; target++) {
        g_autofree char *hex = g_strdup_printf("%02xb%x01000000 55 c3", 0x40 + target / 8, 8 + target % 8);
        assert_slide(hex, target == 0 || target == 10 || target == 11 ? 6 : 0); /* mov $1,register */
    }
    assert_slide("b501 55 c3", 0);           /* mov $1,%ch */
    assert_slide("4883ec08 55 c3", 0);       /* sub $8,%rsp */
    assert_slide("48f7e0 55 c3", 0);         /* mul writes rdx without naming it */
    assert_slide("48897c2408 55 c3", 0);     /* a store to the stack */
    assert_slide("83050010000001 55 c3", 0); /* addl $1,x(%rip) */
}

static void never_passes_what_can_fault(UNUSED void **state)
{
    assert_slide("488b07 55 c3", 0);               /* mov (%rdi),%rax */
    assert_slide("833f00 55 c3", 0);               /* cmpl $0,(%rdi) */
    assert_slide("488b043c 55 c3", 0);             /* mov (%rsp,%rdi),%rax */
    assert_slide("488b842400001000 55 c3", 0);     /* far above the stack */
    assert_slide("488b842400f0ffff 55 c3", 0);     /* below it */
    assert_slide("678b0424 55 c3", 0);             /* mov (%esp),%eax */
    assert_slide("64488b0424 55 c3", 0);           /* mov %fs:(%rsp),%rax */
    assert_slide("48a10010000000000000 55 c3", 0); /* an absolute address */
    assert_slide("0f20c0 55 c3", 0);               /* mov %cr0,%rax */
    assert_slide("8ed8 55 c3", 0);                 /* mov %eax,%ds */
}

static void stays_when_the_site_could_be_reached_twice(UNUSED void **state)
{
    assert_slide("f30f1efa 85ff 75fc c3", 0);       /* a loop back to the test */
    assert_slide("f30f1efa 85ff 75fe c3", 0);       /* to the site itself */
    assert_slide("f30f1efa 85ff 75f8 c3", 6);       /* to the start, as without a slide */
    assert_slide("85ff 0f8500100000 c3", 0);        /* to a .cold part, which may jump back */
    assert_slide("31c0 90 488d05f8ffffff ffe0", 0); /* the site's address is taken */
    assert_slide("31c0 90 06 c3", 0);               /* bytes that are no instruction */
    assert_slide("31c0 90 c3 e900", 0);             /* half an instruction */
}

static void tells_jump_tables_from_tail_calls(UNUSED void **state)
{
    assert_slide("31c0 90 ff24fd00100000", 0);                /* jmp *table(,%rdi,8) */
    assert_slide("31c0 90 486304ba 4801d0 ffe0", 0);          /* movslq (%rdx,%rdi,4); add; jmp */
    assert_slide("31c0 90 48c1e703 4801d7 488b07 ffe0", 0);   /* shl; add; mov (%rdi); jmp */
    assert_slide("31c0 90 3effe0", 0);                        /* notrack */
    assert_slide("31c0 90 488b07 488b4078 4883c408 ffe0", 2); /* a dispatch table's entry */
    assert_slide("31c0 90 486304ba ff2500100000", 2);         /* jmp *slot(%rip) */
    assert_slide("31c0 90 ff6078 660f1f440000", 2);           /* padding has an index too */
}

static void finds_returns_and_calls_but_not_their_bytes(UNUSED void **state)
{
    size_t size;
    /* mov $0xd0ffe8c3,%eax; call *%rax; ret; call .+0x15; call *8(%rax); repz ret; lret */
    g_autofree uint8_t *code = from_hex("b8c3e8ffd0 ffd0 c3 e810000000 ff5008 f3c3 cb", &size);
    uint32_t offsets[2];
    int64_t target = 0;

    assert_int_equal(x86_find_returns(code, size, offsets, 2), 2);
    assert_memory_equal(offsets, ((uint32_t[]){7, 16}), sizeof(offsets));
    assert_int_equal(x86_find_indirect_calls(code, size, offsets, 2), 2);
    assert_memory_equal(offsets, ((uint32_t[]){5, 13}), sizeof(offsets));
    assert_int_equal(x86_find_returns(code, size, offsets + 1, 1), 1);
    assert_true(x86_first_call(code, size, &target));
    assert_int_equal(target, 13 + 0x10);
    assert_false(x86_first_call(code, 8, &target));
    assert_int_equal(x86_find_returns(code, 15, offsets, 2), 0);
    assert_int_equal(x86_find_indirect_calls(code, 15, offsets, 2), 0);
}

static void random_bytes_give_only_offsets_inside_them(UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 50000; round++) {
        size_t size = (size_t)g_rand_int_range(random, 1, 12);
        g_autofree uint8_t *code = g_malloc(size);
        uint32_t offset = 0;
        int64_t target;

        for (size_t i = 0; i < size; i++)
            code[i] = (uint8_t)g_rand_int(random);
        assert_true(x86_slide(code, size) < size);
        x86_find_returns(code, size, &offset, 1);
        x86_find_indirect_calls(code, size, &offset, 1);
        x86_first_call(code, size, &target);
        assert_true(offset < size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slides_to_the_first_emulated_instruction),
        cmocka_unit_test(stays_when_there_is_nothing_to_gain),
        cmocka_unit_test(lands_only_on_what_every_kernel_emulates),
        cmocka_unit_test(never_passes_a_change_to_what_the_probe_reads),
        cmocka_unit_test(never_passes_what_can_fault),
        cmocka_unit_test(stays_when_the_site_could_be_reached_twice),
        cmocka_unit_test(tells_jump_tables_from_tail_calls),
        cmocka_unit_test(finds_returns_and_calls_but_not_their_bytes),
        cmocka_unit_test(random_bytes_give_only_offsets_inside_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
