/* A counting signal from one thread to another, on each of the usual primitives. */
#ifndef CSAMP_TESTS_TARGETS_GAMES_CHANNEL_H
#define CSAMP_TESTS_TARGETS_GAMES_CHANNEL_H

#include "busy.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum primitive { CONDITION, SEMAPHORE, FUTEX, PIPE, EVENTFD, SOCKET, SPIN, YIELD, SLEEP_LOOP };

struct channel {
    enum primitive primitive;
    atomic_int token_count;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    sem_t semaphore;
    int fds[2];
};

static void init_channel(struct channel *channel, enum primitive primitive)
{
    *channel = (struct channel){.primitive = primitive,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .condition = PTHREAD_COND_INITIALIZER};
    sem_init(&channel->semaphore, 0, 0);
    if (primitive == EVENTFD)
        channel->fds[0] = channel->fds[1] = eventfd(0, EFD_SEMAPHORE);
    if ((primitive == PIPE && pipe(channel->fds) != 0) ||
        (primitive == SOCKET && socketpair(AF_UNIX, SOCK_STREAM, 0, channel->fds) != 0))
        abort();
}

NOINLINE static void send_token(struct channel *channel)
{
    uint64_t token = 1;
    switch (channel->primitive) {
    case CONDITION:
        pthread_mutex_lock(&channel->mutex);
        channel->token_count++;
        pthread_mutex_unlock(&channel->mutex);
        pthread_cond_signal(&channel->condition);
        break;
    case SEMAPHORE:
        sem_post(&channel->semaphore);
        break;
    case PIPE:
    case EVENTFD:
    case SOCKET:
        if (write(channel->fds[1], &token, sizeof token) != sizeof token)
            abort();
        break;
    default:
        channel->token_count++;
        if (channel->primitive == FUTEX)
            syscall(SYS_futex, &channel->token_count, FUTEX_WAKE_PRIVATE, 1, nullptr);
    }
    PREVENT_TAIL_CALL();
}

/* The name does not tell that it waits. A channel has one receiver. */
NOINLINE static void receive_token(struct channel *channel)
{
    uint64_t token;
    switch (channel->primitive) {
    case CONDITION:
        pthread_mutex_lock(&channel->mutex);
        while (!channel->token_count)
            pthread_cond_wait(&channel->condition, &channel->mutex);
        pthread_mutex_unlock(&channel->mutex);
        break;
    case SEMAPHORE:
        sem_wait(&channel->semaphore);
        break;
    case PIPE:
    case EVENTFD:
    case SOCKET:
        if (read(channel->fds[0], &token, sizeof token) != sizeof token)
            exit(0);
        break;
    case SPIN:
        while (!channel->token_count) {
        }
        break;
    default:
        while (!channel->token_count)
            if (channel->primitive == FUTEX)
                syscall(SYS_futex, &channel->token_count, FUTEX_WAIT_PRIVATE, 0, nullptr);
            else if (channel->primitive == YIELD)
                sched_yield();
            else
                sleep_ms(1);
    }
    channel->token_count--;
}

#endif
