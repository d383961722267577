/* The page /report: the running processes as of now, and the latest that have ended. */
#pragma once

#include "export/roster.h"
#include "trace/tracer.h"

GString *report_page(struct roster *roster, struct tracer *tracer);
