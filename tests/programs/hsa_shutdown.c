/* HSA's starts are counted, so only a call after the last shutdown is late. */
// build: -lhsa-runtime64
#include <hsa/hsa.h>

#include "common.h"

int main(void)
{
    hsa_signal_t signal;
    OK(hsa_init());
    OK(hsa_init());
    OK(hsa_shut_down());
    OK(hsa_signal_create(1, 0, NULL, &signal));
    OK(hsa_signal_destroy(signal));
    OK(hsa_shut_down()); // @last-shutdown
    MUST(hsa_signal_create(1, 0, NULL, &signal) == HSA_STATUS_ERROR_NOT_INITIALIZED); // @after-shutdown
}
