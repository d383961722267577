#include "output/memory.h"

void memory_add_json(json_object *process, struct dossier *dossier)
{
    json_set_number(json_set(process, "memory", json_object_new_object()), "resident_bytes",
                    (int64_t)dossier->process->resident_bytes);
}

void memory_add_text(UNUSED struct text *text, UNUSED json_object *process)
{
}
