#pragma once

/* Becomes the helper: answers requests on HELPER_SOCKET_FD until it closes, and then removes every
 * probe. Returns the exit status. */
int helper_serve(void);
