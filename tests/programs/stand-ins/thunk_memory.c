/* Memory of any node is anonymous host memory. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "thunk.h"

struct block {
    struct block *next;
    char *base;
    HSAuint64 size;
    HsaMemFlags flags;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks;

/* The link to the block that holds the address, or the list's last link. */
static struct block **find(const char *address)
{
    struct block **link = &blocks;
    while (*link && !(address >= (*link)->base && address < (*link)->base + (*link)->size))
        link = &(*link)->next;
    return link;
}

HSAKMT_STATUS hsaKmtAllocMemory(HSAuint32 node, HSAuint64 size, HsaMemFlags flags, void **out)
{
    struct block *block = malloc(sizeof(*block));
    if (!block)
        return HSAKMT_STATUS_NO_MEMORY;
    char *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) {
        free(block);
        return HSAKMT_STATUS_NO_MEMORY;
    }
    pthread_mutex_lock(&lock);
    *block = (struct block){blocks, base, size, flags};
    blocks = block;
    pthread_mutex_unlock(&lock);
    *out = base;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtFreeMemory(void *address, HSAuint64 size)
{
    pthread_mutex_lock(&lock);
    struct block **link = find(address), *block = *link;
    if (block)
        *link = block->next;
    pthread_mutex_unlock(&lock);
    if (!block)
        return HSAKMT_STATUS_ERROR;
    munmap(block->base, block->size);
    free(block);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtQueryPointerInfo(const void *address, HsaPointerInfo *info)
{
    *info = (HsaPointerInfo){.Type = HSA_POINTER_UNKNOWN};
    pthread_mutex_lock(&lock);
    const struct block *block = *find(address);
    if (block) {
        info->Type = HSA_POINTER_ALLOCATED;
        info->MemFlags = block->flags;
        info->CPUAddress = block->base;
        info->GPUAddress = (HSAuint64)block->base;
        info->SizeInBytes = block->size;
    }
    pthread_mutex_unlock(&lock);
    return block ? SUCCESS : HSAKMT_STATUS_ERROR;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPUNodes(void *address, HSAuint64 size, HSAuint64 *gpu_address,
                                        HsaMemMapFlags flags, HSAuint64 count, HSAuint32 *nodes)
{
    return hsaKmtMapMemoryToGPU(address, size, gpu_address);
}

HSAKMT_STATUS hsaKmtMapMemoryToGPU(void *address, HSAuint64 size, HSAuint64 *gpu_address)
{
    if (gpu_address)
        *gpu_address = (HSAuint64)address;
    return SUCCESS;
}
