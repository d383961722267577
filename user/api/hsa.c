/* The HSA runtime with AMD's extensions, from ROCm 5.2 to 6.4. */
#include "api/api.h"
#include "api/hsa_status.h"
#include "base/util.h"

// clang-format off
enum {
    SIGNAL = 1, SIGNAL_GROUP, QUEUE, MEMORY, REGISTERED, LOCKED, IPC, INTEROP, RANGE, PHYSICAL, MAPPING,
    EXECUTABLE, READER, CODE_OBJECT, PROGRAM, IMAGE, SAMPLER, PC_SAMPLING,
};

static const struct handle_type types[] = {
    [SIGNAL]       = {"signal",             "signal",              "signals",              "hsa_signal_destroy",             .flags = 0},
    [SIGNAL_GROUP] = {"signal-group",       "signal group",        "signal groups",        "hsa_signal_group_destroy",       .flags = 0},
    [QUEUE]        = {"queue",              "queue",               "queues",               "hsa_queue_destroy",              .flags = 0},
    [MEMORY]       = {"memory",             "allocation",          "allocations",          "hsa_amd_memory_pool_free",       .flags = TYPE_IS_ADDRESS | TYPE_DEVICE_MEMORY},
    [REGISTERED]   = {"registered-memory",  "registered range",    "registered ranges",    "hsa_memory_deregister",          .flags = TYPE_IS_ADDRESS},
    [LOCKED]       = {"locked-memory",      "locked range",        "locked ranges",        "hsa_amd_memory_unlock",          .flags = TYPE_IS_ADDRESS},
    [IPC]          = {"ipc-memory",         "IPC mapping",         "IPC mappings",         "hsa_amd_ipc_memory_detach",      .flags = TYPE_IS_ADDRESS},
    [INTEROP]      = {"interop-memory",     "interop mapping",     "interop mappings",     "hsa_amd_interop_unmap_buffer",   .flags = TYPE_IS_ADDRESS},
    [RANGE]        = {"address-range",      "address range",       "address ranges",       "hsa_amd_vmem_address_free",      .flags = TYPE_IS_ADDRESS},
    [PHYSICAL]     = {"physical-memory",    "physical allocation", "physical allocations", "hsa_amd_vmem_handle_release",    .flags = TYPE_DEVICE_MEMORY},
    [MAPPING]      = {"mapping",            "mapping",             "mappings",             "hsa_amd_vmem_unmap",             .flags = TYPE_IS_ADDRESS | TYPE_PINS_PARENT},
    [EXECUTABLE]   = {"executable",         "executable",          "executables",          "hsa_executable_destroy",         .flags = 0},
    [READER]       = {"code-object-reader", "code object reader",  "code object readers",  "hsa_code_object_reader_destroy", .flags = 0},
    [CODE_OBJECT]  = {"code-object",        "code object",         "code objects",         "hsa_code_object_destroy",        .flags = 0},
    [PROGRAM]      = {"program",            "program",             "programs",             "hsa_ext_program_destroy",        .flags = 0},
    [IMAGE]        = {"image",              "image",               "images",               "hsa_ext_image_destroy",          .flags = 0},
    [SAMPLER]      = {"sampler",            "sampler",             "samplers",             "hsa_ext_sampler_destroy",        .flags = 0},
    [PC_SAMPLING]  = {"pc-sampling",        "PC sampler",          "PC samplers",          "hsa_ven_amd_pcs_destroy",        .flags = 0},
};

static const struct call calls[] = {
    ROW(hsa_init,                                      CALL_STARTS,     .flags = 0),
    ROW(hsa_shut_down,                                 CALL_SHUTS_DOWN, .flags = 0),

    CREATES(hsa_signal_create,                         SIGNAL,       .handle = OUT(4)),
    CREATES(hsa_amd_signal_create,                     SIGNAL,       .handle = OUT(5)),
    ACQUIRES(hsa_amd_ipc_signal_attach,                SIGNAL,       .handle = OUT(2)),
    RELEASES(hsa_signal_destroy,                       SIGNAL,       .handle = ARG(1)),
    USES(hsa_signal_wait_scacquire,                    .flags = CALL_WAITS, .uses = {HANDLE(1, SIGNAL)}),
    USES(hsa_signal_wait_relaxed,                      .flags = CALL_WAITS, .uses = {HANDLE(1, SIGNAL)}),
    USES(hsa_signal_wait_acquire,                      .flags = CALL_WAITS, .uses = {HANDLE(1, SIGNAL)}),
    CREATES(hsa_signal_group_create,                   SIGNAL_GROUP, .handle = OUT(5), .list = LIST(1, 2, SIGNAL)),
    RELEASES(hsa_signal_group_destroy,                 SIGNAL_GROUP, .handle = ARG(1)),

    /* Every request for a cooperative queue gets the agent's only one, which is counted. */
    ACQUIRES(hsa_queue_create,                         QUEUE,        .handle = OUT(8)),
    CREATES(hsa_soft_queue_create,                     QUEUE,        .handle = OUT(6), .uses = {HANDLE(5, SIGNAL)}),
    RELEASES(hsa_queue_destroy,                        QUEUE,        .handle = ARG(1)),

    /* Either free call frees either kind of memory. */
    CREATES(hsa_memory_allocate,                       MEMORY,       .handle = OUT(3), .bytes = ARG(2)),
    CREATES(hsa_amd_memory_pool_allocate,              MEMORY,       .handle = OUT(4), .bytes = ARG(2)),
    RELEASES(hsa_memory_free,                          MEMORY,       .handle = ARG(1)),
    RELEASES(hsa_amd_memory_pool_free,                 MEMORY,       .handle = ARG(1)),

    ACQUIRES(hsa_memory_register,                      REGISTERED,   .handle = ARG(1), .bytes = ARG(2)),
    RELEASES(hsa_memory_deregister,                    REGISTERED,   .handle = ARG(1)),
    ACQUIRES(hsa_amd_memory_lock,                      LOCKED,       .handle = ARG(1), .bytes = ARG(2)),
    ACQUIRES(hsa_amd_memory_lock_to_pool,              LOCKED,       .handle = ARG(1), .bytes = ARG(2)),
    RELEASES(hsa_amd_memory_unlock,                    LOCKED,       .handle = ARG(1)),
    ACQUIRES(hsa_amd_ipc_memory_attach,                IPC,          .handle = OUT(5), .bytes = ARG(2)),
    RELEASES(hsa_amd_ipc_memory_detach,                IPC,          .handle = ARG(1)),
    ACQUIRES(hsa_amd_interop_map_buffer,               INTEROP,      .handle = OUT(6), .bytes = OUT(5)),
    RELEASES(hsa_amd_interop_unmap_buffer,             INTEROP,      .handle = ARG(1)),

    CREATES(hsa_amd_vmem_address_reserve,              RANGE,        .handle = OUT(1), .bytes = ARG(2)),
    CREATES(hsa_amd_vmem_address_reserve_align,        RANGE,        .handle = OUT(1), .bytes = ARG(2)),
    RELEASES(hsa_amd_vmem_address_free,                RANGE,        .handle = ARG(1)),
    CREATES(hsa_amd_vmem_handle_create,                PHYSICAL,     .handle = OUT(5), .bytes = ARG(2)),
    ACQUIRES(hsa_amd_vmem_import_shareable_handle,     PHYSICAL,     .handle = OUT(2)),
    ACQUIRES(hsa_amd_vmem_retain_alloc_handle,         PHYSICAL,     .handle = OUT(1)),
    RELEASES(hsa_amd_vmem_handle_release,              PHYSICAL,     .handle = ARG(1)),
    CREATES(hsa_amd_vmem_map,                          MAPPING,      .handle = ARG(1), .bytes = ARG(2), .parent = HANDLE(4, PHYSICAL)),
    RELEASES(hsa_amd_vmem_unmap,                       MAPPING,      .handle = ARG(1), .bytes = ARG(2)),

    CREATES(hsa_executable_create,                     EXECUTABLE,   .handle = OUT(4)),
    CREATES(hsa_executable_create_alt,                 EXECUTABLE,   .handle = OUT(4)),
    RELEASES(hsa_executable_destroy,                   EXECUTABLE,   .handle = ARG(1)),
    CREATES(hsa_code_object_reader_create_from_file,   READER,       .handle = OUT(2)),
    CREATES(hsa_code_object_reader_create_from_memory, READER,       .handle = OUT(3)),
    RELEASES(hsa_code_object_reader_destroy,           READER,       .handle = ARG(1)),
    CREATES(hsa_ext_program_create,                    PROGRAM,      .handle = OUT(5)),
    RELEASES(hsa_ext_program_destroy,                  PROGRAM,      .handle = ARG(1)),
    /* Its control directives go on the stack, which leaves the seventh parameter in a register. */
    CREATES(hsa_ext_program_finalize,                  CODE_OBJECT,  .handle = OUT(6), .uses = {HANDLE(1, PROGRAM)}),
    CREATES(hsa_code_object_deserialize,               CODE_OBJECT,  .handle = OUT(4)),
    RELEASES(hsa_code_object_destroy,                  CODE_OBJECT,  .handle = ARG(1)),

    /* An image is a view of memory that the program allocated, and owns no bytes. */
    CREATES(hsa_ext_image_create,                      IMAGE,        .handle = OUT(5)),
    CREATES(hsa_ext_image_create_with_layout,          IMAGE,        .handle = OUT(8)),
    CREATES(hsa_amd_image_create,                      IMAGE,        .handle = OUT(6)),
    RELEASES(hsa_ext_image_destroy,                    IMAGE,        .handle = ARG(2)),
    CREATES(hsa_ext_sampler_create,                    SAMPLER,      .handle = OUT(3)),
    CREATES(hsa_ext_sampler_create_v2,                 SAMPLER,      .handle = OUT(3)),
    RELEASES(hsa_ext_sampler_destroy,                  SAMPLER,      .handle = ARG(2)),

    CREATES(hsa_ven_amd_pcs_create,                    PC_SAMPLING,  .handle = OUT(9)),
    CREATES(hsa_ven_amd_pcs_create_from_id,            PC_SAMPLING,  .handle = OUT(10)),
    RELEASES(hsa_ven_amd_pcs_destroy,                  PC_SAMPLING,  .handle = ARG(1)),
};
// clang-format on

const struct api api_hsa = {
    .id = API_HSA,
    .name = "hsa",
    .title = "HSA",
    .markers =
        (const char *const[]){"hsa_init", "hsa_shut_down", "hsa_signal_create", "hsa_queue_create", NULL},
    .sonames = (const char *const[]){"libhsa-runtime64.so.1", "libhsa-runtime64.so", NULL},
    .types = types,
    .type_count = ARRAY_SIZE(types),
    .calls = calls,
    .call_count = ARRAY_SIZE(calls),
    .statuses = hsa_statuses,
    .status_count = ARRAY_SIZE(hsa_statuses),
};
