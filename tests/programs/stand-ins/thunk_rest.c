/* Calls that only have to exist, since the runtime binds every symbol as it loads. They ignore their
 * arguments, so this file does without hsakmt.h and its prototypes. */
enum { SUCCESS = 0, NOT_SUPPORTED = 11 };

#define ANSWER(name, status)                                                                                 \
    int hsaKmt##name(void)                                                                                   \
    {                                                                                                        \
        return (status);                                                                                     \
    }

ANSWER(OpenKFD, SUCCESS)
ANSWER(CloseKFD, SUCCESS)
ANSWER(ReleaseSystemProperties, SUCCESS)
ANSWER(RuntimeDisable, SUCCESS)
ANSWER(UnmapMemoryToGPU, SUCCESS)
ANSWER(DeregisterMemory, SUCCESS)
ANSWER(RegisterMemoryWithFlags, SUCCESS)
ANSWER(SetMemoryPolicy, SUCCESS)
ANSWER(SetTrapHandler, SUCCESS)
ANSWER(SetQueueCUMask, SUCCESS)
ANSWER(UpdateQueue, SUCCESS)

ANSWER(RuntimeEnable, NOT_SUPPORTED)
ANSWER(SetXNACKMode, NOT_SUPPORTED)
ANSWER(AllocQueueGWS, NOT_SUPPORTED)
ANSWER(RegisterGraphicsHandleToNodes, NOT_SUPPORTED)
ANSWER(RegisterSharedHandle, NOT_SUPPORTED)
ANSWER(RegisterSharedHandleToNodes, NOT_SUPPORTED)
ANSWER(ShareMemory, NOT_SUPPORTED)
ANSWER(SVMGetAttr, NOT_SUPPORTED)
ANSWER(SVMSetAttr, NOT_SUPPORTED)
ANSWER(SetMemoryUserData, NOT_SUPPORTED)
ANSWER(AvailableMemory, NOT_SUPPORTED)
ANSWER(ExportDMABufHandle, NOT_SUPPORTED)
ANSWER(GetAMDGPUDeviceHandle, NOT_SUPPORTED)
ANSWER(OpenSMI, NOT_SUPPORTED)
ANSWER(ReplaceAsanHeaderPage, NOT_SUPPORTED)
ANSWER(SPMAcquire, NOT_SUPPORTED)
ANSWER(SPMRelease, NOT_SUPPORTED)
ANSWER(SPMSetDestBuffer, NOT_SUPPORTED)

int hsaKmtGetRuntimeCapabilities(unsigned *capabilities)
{
    *capabilities = 0;
    return SUCCESS;
}
