#pragma once

#include "output/text.h"

/* Draws a merged report. Like the rest of the text, it takes any JSON. */
void text_add_job(struct text *text, json_object *report);
