/* The HTTP server. It has a thread of its own, so no client can hold up tracing. */
#pragma once

#include "export/listen.h"
#include "export/pages.h"

struct http;

/* Takes the socket. `serves_reports` turns /report on for an address other than loopback.
 * NULL on failure. */
struct http *http_start(struct listening *listening, struct pages *pages, bool serves_reports);
void http_stop(struct http *http);
