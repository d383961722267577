/* Where the HTTP thread and the tracing thread meet. A page is built only when it is asked for, and
 * no more often than its cost allows, however many ask. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum page_id { PAGE_METRICS, PAGE_REPORT, PAGE_COUNT };

struct pages;

typedef GString *page_builder(void *context, enum page_id id);

struct pages *pages_new(void);

/* Every page that pages_get() gave out must have been released. */
void pages_free(struct pages *pages);

/* For the tracing thread. */

/* Readable while a page is wanted. */
int pages_fd(const struct pages *pages);

/* Builds what is wanted. It is also the sign of life, so call it on every round. */
void pages_supply(struct pages *pages, page_builder *build, void *context);

/* Sends away whoever waits, now and from now on. */
void pages_close(struct pages *pages);

/* For the HTTP thread. */

/* NULL if the tracing thread does not answer in time. */
GBytes *pages_get(struct pages *pages, enum page_id id);
bool pages_supplier_is_alive(struct pages *pages);
