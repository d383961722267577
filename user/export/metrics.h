/* The page /metrics, in Prometheus's text format. */
#pragma once

#include "export/roster.h"

GString *metrics_page(struct roster *roster);
