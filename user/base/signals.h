#pragma once

/* Returns a signalfd for the signals that ask a tracer to stop, and for `other` unless that is 0.
 * A failed write then gives an error and no signal. */
int signals_take_for_stopping(int other);
