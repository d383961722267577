/* The memory summary: the peak, host against device, and the largest sites. */
#pragma once

#include "check/check.h"
#include "output/text.h"

void memory_add_json(json_object *process, struct dossier *dossier);
void memory_add_text(struct text *text, json_object *process);
