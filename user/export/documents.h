/* The exporter's JSON, as text: it is a fraction of the size of json-c's trees. */
#pragma once

#include "check/check.h"

/* One line of the log: the finding, with its process and that process's labels. */
GBytes *document_of_finding(const struct dossier *dossier, const struct finding *finding);

GBytes *document_of_process(struct dossier *dossier);

/* A whole report, from the results of document_of_process(). */
GString *document_of_host(const char *host, const GPtrArray *processes, uint64_t omitted);
