/* ROCm 6.1 starts a thread that only hsa_shut_down joins, and its HIP never calls that. */
#include "scenario.h"

int hipGetDeviceCount(int *count);
int hsa_init(void);
int hsa_shut_down(void);

SCENARIO(through_hip)
{
    int count;
    hipGetDeviceCount(&count); // @count-devices
    nap_ms(300);
}

SCENARIO(with_shutdown)
{
    OK(hsa_init());
    nap_ms(300);
    OK(hsa_shut_down());
}
