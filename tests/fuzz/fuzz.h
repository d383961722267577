/* What the fuzzers share. */
#pragma once

#include <string.h>

#include "gate/gate.h"
#include "gate/suppressions.h"
#include "output/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) require(condition, #condition)

static inline void require(bool holds, const char *condition)
{
    if (!holds)
        g_error("this does not hold: %s", condition);
}

static inline FILE *open_bytes(const void *data, size_t size)
{
    FILE *file = fmemopen((void *)data, size, "r");

    REQUIRE(file);
    return file;
}

/* Whatever the input held, nothing but a newline may act on a terminal. */
static inline void require_harmless(const char *text, size_t size)
{
    REQUIRE(g_utf8_validate_len(text, size, NULL));
    for (size_t i = 0; i < size; i++)
        REQUIRE(text[i] == '\n' || !g_ascii_iscntrl(text[i]));
}

/* Does with a report all that the outputs do. */
static inline void exercise_report(json_object *report, void (*draw)(struct text *, json_object *))
{
    g_autoptr(GString) out = g_string_new(NULL);
    AUTO_FREE char *json = NULL;
    size_t size = 0;

    draw(&(struct text){.out = out}, report);
    require_harmless(out->str, out->len);
    FILE *file = open_memstream(&json, &size);
    REQUIRE(json_write(file, report));
    fclose(file);
    require_harmless(json, size);
    gate_judge(&(struct gate){0}, report);
    g_free(suppressions_generate(report));
}

static inline void draw_report(struct text *text, json_object *report)
{
    text_add_report(text, report, NULL);
}
