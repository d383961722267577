/* A JSON report, drawn alone, and then merged with itself. */
#include "fuzz.h"
#include "merge/input.h"
#include "merge/job.h"
#include "merge/job_text.h"

#define COPIES 2

static json_object *read_report(const uint8_t *data, size_t size)
{
    AUTO_INPUT struct input input = {0};
    g_autofree char *error = input_open(&input, open_bytes(data, size)) ?: input_finish(&input);

    return error ? NULL : g_steal_pointer(&input.report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(json_object) alone = read_report(data, size);

    if (!alone)
        return 0;
    exercise_report(alone, json_get(alone, "job") ? text_add_job : draw_report);
    struct job *job = job_new();
    for (int i = 0; i < COPIES; i++) {
        g_autoptr(json_object) report = read_report(data, size);
        job_add(job, "input", report);
    }
    g_autoptr(json_object) merged = job_finish(job);
    job_free(job);
    if (merged)
        exercise_report(merged, text_add_job);
    return 0;
}
