/* A suppression file, parsed and applied to a report. */
#include "fuzz.h"

static const char sample[] =
    "{'schema': 1, 'processes': [{'findings': [{'kind': 'handle-leak', 'severity': 'warning', 'count': 10,"
    " 'module': 'app', 'api': 'opencl', 'type': 'mem', 'id': '9f2c41d07a', 'stacks': [{'role': 'created',"
    " 'frames': [{'function': 'clCreateBuffer', 'module': 'libOpenCL.so.1'}, {'module': 'libdriver.so'},"
    " {'function': 'pool<char[4]>::größer.constprop.0', 'module': 'app', 'file': 'app.c', 'line': 31}]}]},"
    " {'kind': 'thread-leak', 'severity': 'warning', 'module': 'threads', 'stacks': []}]}]}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct suppressions *suppressions = suppressions_new();
    g_autofree char *mistake = suppressions_parse(suppressions, "known.supp", (const char *)data, size);
    g_autoptr(json_object) report = json_tokener_parse(sample);

    REQUIRE(report);
    REQUIRE(!mistake || strstr(mistake, "known.supp"));
    suppressions_apply(suppressions, report);
    exercise_report(report, draw_report);
    suppressions_free(suppressions);
    return 0;
}
