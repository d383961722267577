/* `dump API SYMBOL...` prints the API's table as JSON, with the row that each symbol takes. */
#include <stdio.h>
#include <string.h>

#include "api/api.h"

#define NAMED(prefix, name) [prefix##_##name] = #name

static const char *const kinds[] = {
    NAMED(OPERAND, ARG),       NAMED(OPERAND, RESULT), NAMED(OPERAND, OUT),
    NAMED(OPERAND, OUT_ARRAY), NAMED(OPERAND, LIST),
};

static const char *const actions[CALL_ACTION_COUNT] = {
    NAMED(CALL, USES),       NAMED(CALL, CREATES),  NAMED(CALL, ACQUIRES),
    NAMED(CALL, RETAINS),    NAMED(CALL, RELEASES), NAMED(CALL, STARTS),
    NAMED(CALL, SHUTS_DOWN), NAMED(CALL, RESETS),   NAMED(CALL, LOOKS_UP),
};

static const char *comma(size_t index)
{
    return index ? "," : "";
}

static const char *type_name(const struct api *api, uint8_t type)
{
    return type ? api->types[type].name : "";
}

static void print_operand(const struct api *api, const char *role, const struct operand *operand)
{
    if (operand->kind == OPERAND_NONE)
        return;
    printf(",\"%s\":{\"kind\":\"%s\",\"arg\":%d,\"count_arg\":%d,\"count_out\":%d,\"narrow\":%d,"
           "\"type\":\"%s\"}",
           role, kinds[operand->kind], operand->arg, operand->count_arg, operand->count_out, operand->narrow,
           type_name(api, operand->type));
}

static void print_call(const struct api *api, const struct call *call)
{
    printf("{\"symbol\":\"%s\",\"action\":\"%s\",\"type\":\"%s\",\"measured\":%d", call->symbol,
           actions[call->action], type_name(api, call->type), call->measure != NULL);
    print_operand(api, "handle", &call->handle);
    print_operand(api, "alias", &call->alias);
    print_operand(api, "status", &call->status);
    print_operand(api, "parent", &call->parent);
    print_operand(api, "list", &call->list);
    print_operand(api, "bytes", &call->bytes);
    print_operand(api, "times", &call->times);
    for (size_t i = 0; i < CALL_MAX_USES; i++)
        print_operand(api, (char[]){'u', 's', 'e', (char)('0' + i), 0}, &call->uses[i]);
    for (size_t i = 0; i < CALL_MAX_PEEKS && call->peeks[i].arg; i++)
        printf(",\"peek%zu\":{\"kind\":\"PEEK\",\"arg\":%d,\"bytes\":%d}", i, call->peeks[i].arg,
               call->peeks[i].bytes);
    printf("}");
}

static void print_api(const struct api *api, char **symbols)
{
    printf("{\"markers\":[");
    for (size_t i = 0; api->markers[i]; i++)
        printf("%s\"%s\"", comma(i), api->markers[i]);
    printf("],\"statuses\":{");
    for (size_t i = 0; i < api->status_count; i++)
        printf("%s\"%s\":%d", comma(i), api->statuses[i].name, api->statuses[i].code);
    printf("},\"rows\":[");
    for (size_t i = 0; i < api->call_count; i++) {
        printf("%s", comma(i));
        print_call(api, &api->calls[i]);
    }
    printf("],\"stems\":{");
    for (size_t i = 0; symbols[i]; i++) {
        const struct call *call = api_find_call(api, symbols[i]);
        printf("%s\"%s\":\"%s\"", comma(i), symbols[i], call ? call->symbol : "");
    }
    printf("}}\n");
}

int main(int argc, char **argv)
{
    for (enum api_id id = 0; argc > 1 && id < GPU_API_COUNT; id++) {
        if (!strcmp(api_get(id)->name, argv[1])) {
            print_api(api_get(id), argv + 2);
            return 0;
        }
    }
    fprintf(stderr, "usage: dump opencl|hsa|hip|cuda [SYMBOL...]\n");
    return 2;
}
