/* A queue is a thread that retires each AQL packet without running it. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "thunk.h"

enum { PACKET_INVALID = 1 };

struct signal {
    HSAint64 kind, value;
};

struct packet {
    HSAuint16 header;
    char body[54];
    struct signal *completion;
};

struct queue {
    pthread_t thread;
    bool stopping;
    struct packet *ring;
    HSAuint64 slots, *read_index, doorbell;
};

static void *retire_packets(void *argument)
{
    struct queue *queue = argument;
    while (!__atomic_load_n(&queue->stopping, __ATOMIC_ACQUIRE)) {
        struct packet *packet = &queue->ring[*queue->read_index % queue->slots];
        if ((__atomic_load_n(&packet->header, __ATOMIC_ACQUIRE) & 0xff) == PACKET_INVALID) {
            usleep(500);
            continue;
        }
        struct signal *completion = packet->completion;
        __atomic_store_n(&packet->header, PACKET_INVALID, __ATOMIC_RELEASE);
        __atomic_add_fetch(queue->read_index, 1, __ATOMIC_RELEASE);
        if (completion) {
            __atomic_sub_fetch(&completion->value, 1, __ATOMIC_RELEASE);
            thunk_wake_all();
        }
    }
    return NULL;
}

HSAKMT_STATUS hsaKmtCreateQueue(HSAuint32 node, HSA_QUEUE_TYPE type, HSAuint32 percentage,
                                HSA_QUEUE_PRIORITY priority, void *ring, HSAuint64 bytes, HsaEvent *event,
                                HsaQueueResource *resource)
{
    if (type != HSA_QUEUE_COMPUTE_AQL)
        return HSAKMT_STATUS_NOT_SUPPORTED;
    struct queue *queue = calloc(1, sizeof(*queue));
    if (!queue)
        return HSAKMT_STATUS_NO_MEMORY;
    queue->ring = ring;
    queue->slots = bytes / sizeof(struct packet);
    queue->read_index = resource->Queue_read_ptr_aql;
    if (pthread_create(&queue->thread, NULL, retire_packets, queue)) {
        free(queue);
        return HSAKMT_STATUS_ERROR;
    }
    resource->QueueId = (HSA_QUEUEID)queue;
    resource->Queue_DoorBell_aql = &queue->doorbell;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtDestroyQueue(HSA_QUEUEID id)
{
    struct queue *queue = (struct queue *)id;
    __atomic_store_n(&queue->stopping, true, __ATOMIC_RELEASE);
    pthread_join(queue->thread, NULL);
    free(queue);
    return SUCCESS;
}
