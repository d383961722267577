/* The nodes and their properties. Node 0 is the CPU. */
#include <string.h>
#include <time.h>

#include "thunk.h"

HSAKMT_STATUS hsaKmtGetVersion(HsaVersionInfo *version)
{
    *version = (HsaVersionInfo){1, 11}; /* 1.0 would turn events off */
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties *system)
{
    *system = (HsaSystemProperties){.NumNodes = 1 + THUNK_GPU};
    return SUCCESS;
}

static void describe_gpu(HsaNodeProperties *node)
{
    node->NumMemoryBanks = 3;
    node->NumFComputeCores = 16;
    node->NumSIMDPerCU = node->NumCUPerArray = 4;
    node->NumShaderBanks = node->NumArrays = 1;
    node->MaxWavesPerSIMD = 10;
    node->WaveFrontSize = node->LDSSizeInKB = 64;
    node->MaxSlotsScratchCU = 32;
    node->EngineId.ui32.Major = 9;
    node->EngineId.ui32.uCode = 1000;
    node->VendorId = 0x1002;
    node->DeviceId = 0x6860;
    node->MaxEngineClockMhzFCompute = 1000;
    node->Capability.ui32.DoorbellType = 2;
    node->NumCpQueues = 24;
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32 id, HsaNodeProperties *node)
{
    const char *name = id ? "stand-in GPU" : "stand-in CPU";
    memset(node, 0, sizeof(*node));
    for (int i = 0; name[i]; i++)
        node->MarketingName[i] = (unsigned char)name[i];
    node->NumCaches = 1; /* Debian's build asserts on an agent without a cache */
    node->NumIOLinks = THUNK_GPU;
    if (id) {
        describe_gpu(node);
    } else {
        node->NumCPUCores = 2;
        node->NumMemoryBanks = 1;
    }
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeMemoryProperties(HSAuint32 id, HSAuint32 count, HsaMemoryProperties *banks)
{
    memset(banks, 0, count * sizeof(*banks));
    banks[0].SizeInBytes = 4ULL << 30;
    if (id == 0)
        return SUCCESS;
    banks[0].HeapType = HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC;
    banks[1].HeapType = HSA_HEAPTYPE_GPU_LDS;
    banks[1].SizeInBytes = 64 << 10;
    banks[1].VirtualBaseAddress = 1ULL << 48;
    banks[2].HeapType = HSA_HEAPTYPE_GPU_SCRATCH;
    banks[2].SizeInBytes = 4ULL << 30;
    banks[2].VirtualBaseAddress = 2ULL << 48;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeCacheProperties(HSAuint32 id, HSAuint32 cpu, HSAuint32 count,
                                           HsaCacheProperties *caches)
{
    if (count) {
        caches->CacheLevel = 1;
        caches->CacheSize = 32;
        caches->CacheLineSize = 64;
        caches->CacheType.ui32.Data = caches->CacheType.ui32.CPU = caches->CacheType.ui32.HSACU = 1;
    }
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeIoLinkProperties(HSAuint32 id, HSAuint32 count, HsaIoLinkProperties *links)
{
    if (count)
        *links = (HsaIoLinkProperties){
            .IoLinkType = HSA_IOLINKTYPE_PCIEXPRESS, .NodeFrom = id, .NodeTo = !id, .Weight = 20};
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetClockCounters(HSAuint32 id, HsaClockCounters *clocks)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    HSAuint64 ns = now.tv_sec * 1000000000ULL + now.tv_nsec;
    *clocks = (HsaClockCounters){ns, ns, ns, 1000000000};
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetTileConfig(HSAuint32 id, HsaGpuTileConfig *config)
{
    config->GbAddrConfig = 0x2a114042;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetXNACKMode(HSAint32 *enabled)
{
    *enabled = 0;
    return SUCCESS;
}
