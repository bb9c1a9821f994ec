/*
 * Serves the metrics over HTTP, where settings->metrics_listen says. Anyone may connect, so
 * connections, their input, their time and their share of the loop are all bounded.
 */
#ifndef CONTROL_EXPORTER_H
#define CONTROL_EXPORTER_H

#include "control/admin_setup.h"

struct exporter;

/* @setup is borrowed. It listens only after exporter_configure(). */
int exporter_new(const struct admin_setup *setup, uint64_t started_ns, struct exporter **exporter);
void exporter_free(struct exporter *exporter);

/* Follows the settings. An address that cannot be had is logged, and tried again each second. */
void exporter_configure(struct exporter *exporter);

/* Why it does not listen although it should, or "". The text is updated in place. */
const char *exporter_error(const struct exporter *exporter);

#endif
