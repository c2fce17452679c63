/* Obtains the process's ring from csamp, and follows fork, dlclose and exit. No descriptor stays
 * open. */
#include "libcsamp/heap_hook/hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

constexpr long HANDSHAKE_TIMEOUT_SECONDS = 5;

/* pthread_atfork calls this, and a reference that musl cannot resolve would stop the program. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's name */
__attribute__((weak)) int __register_atfork(void (*prepare)(void), void (*parent)(void),
                                            void (*child)(void), void *library);

struct process_state *_Atomic process_state;

/* Kept for a child, since the program may clear its environment. */
static struct sockaddr_un server_address;
static socklen_t server_address_size;
static uid_t server_uid;

static void read_server_address(void)
{
    const char *text = getenv(HEAP_SOCKET_VARIABLE);
    if (!text || getauxval(AT_SECURE))
        return;
    for (server_uid = 0; *text >= '0' && *text <= '9'; text++)
        server_uid = server_uid * 10 + (uid_t)(*text - '0');
    if (*text++ != ':')
        return;
    size_t length = 0;
    for (; text[length] && length + 1 < sizeof server_address.sun_path; length++)
        server_address.sun_path[length + 1] = text[length];
    server_address.sun_family = AF_UNIX;
    server_address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

/* `fd` is -1 for private memory. `advice` tells what a child process gets instead. */
static void *map_memory(size_t size, int fd, int advice)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long start = call_kernel(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (start < 0)
        return nullptr;
    call_kernel(SYS_madvise, start, (long)size, MADV_NOHUGEPAGE, 0, 0, 0);
    if (call_kernel(SYS_madvise, start, (long)size, advice, 0, 0, 0) == 0)
        return (void *)start;
    call_kernel(SYS_munmap, start, (long)size, 0, 0, 0, 0);
    return nullptr;
}

/* Once csamp has exited, any user can bind its name, and a ring holds stack memory. */
static bool is_trusted_server(long connection)
{
    struct ucred peer = {};
    socklen_t size = sizeof peer;
    return call_kernel(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, (long)&peer,
                       (long)&size, 0) == 0 &&
           (peer.uid == server_uid || peer.uid == geteuid());
}

static bool receive_message(long connection, struct heap_message *message)
{
    struct timeval timeout = {.tv_sec = HANDSHAKE_TIMEOUT_SECONDS};
    call_kernel(SYS_setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, (long)&timeout, sizeof timeout,
                0);
    call_kernel(SYS_setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, (long)&timeout, sizeof timeout,
                0);
    long result;
    /* With a timeout, these calls fail if the process is stopped and continued. */
    do
        result = call_kernel(SYS_connect, connection, (long)&server_address, server_address_size, 0,
                             0, 0);
    while (result == -EINTR);
    if (result != 0 || !is_trusted_server(connection))
        return false;
    do
        result =
            call_kernel(SYS_recvmsg, connection, (long)&message->header, MSG_CMSG_CLOEXEC, 0, 0, 0);
    while (result == -EINTR);
    return result > 0;
}

static bool connect_to_server(struct process_state *state)
{
    long connection = call_kernel(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, 0, 0, 0);
    if (connection < 0)
        return false;
    struct heap_message message;
    heap_message_init(&message);
    bool is_received = receive_message(connection, &message);
    call_kernel(SYS_close, connection, 0, 0, 0, 0, 0);
    const struct cmsghdr *rights = is_received ? CMSG_FIRSTHDR(&message.header) : nullptr;
    if (!rights || rights->cmsg_type != SCM_RIGHTS)
        return false;
    const int *fds = (const int *)CMSG_DATA(rights);
    size_t fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof *fds;
    if (fd_count == HEAP_FD_COUNT && message.version == HEAP_PROTOCOL_VERSION) {
        state->control = map_memory(sizeof *state->control, fds[HEAP_CONTROL_FD], MADV_DONTFORK);
        state->ring = map_memory(sizeof *state->ring, fds[HEAP_RING_FD], MADV_DONTFORK);
    }
    for (size_t i = 0; i < fd_count; i++)
        call_kernel(SYS_close, fds[i], 0, 0, 0, 0, 0);
    return state->control && state->ring;
}

static struct process_state *create_state(void)
{
    static atomic_flag is_claimed = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_claimed))
        return nullptr;
    read_server_address();
    if (server_address_size)
        process_state = map_memory(sizeof *process_state, -1, MADV_WIPEONFORK);
    return process_state;
}

bool is_reader_running(const struct process_state *state)
{
    return state->control->reader_tid & FUTEX_TID_MASK;
}

struct process_state *get_active_state(void)
{
    struct process_state *state = process_state ? process_state : create_state();
    if (!state)
        return nullptr;
    enum connection_state connection = state->connection;
    if (connection == NOT_CONNECTED &&
        atomic_compare_exchange_strong(&state->connection, &connection, CONNECTING)) {
        uint64_t saved_mask = block_signals();
        state->connection = connection = connect_to_server(state) ? CONNECTED : CONNECTION_FAILED;
        restore_signals(saved_mask);
    }
    return connection == CONNECTED && is_reader_running(state) ? state : nullptr;
}

/* Connects now, because the child may next enter a sandbox. */
static void handle_fork(void)
{
    reset_thread_sampling();
    get_active_state();
}

static __attribute__((constructor)) void initialize_hook(void)
{
    int saved_errno = errno;
    resolve_allocator();
    resolve_mapping_functions();
    initialize_operators();
    get_active_state();
    const struct process_state *state = process_state;
    if (state && state->connection == CONNECTED) {
        state->ring->has_private_allocator = has_private_allocator();
        if (__register_atfork)
            __register_atfork(nullptr, nullptr, handle_fork, nullptr);
    }
    errno = saved_errno;
}

static void write_sync_record(uint8_t flags)
{
    struct process_state *state = process_state;
    if (state && state->has_samples && is_reader_running(state))
        write_record(state, (struct heap_record){.kind = HEAP_SYNC, .flags = flags});
}

/* The latest samples may be in a library that csamp has not seen yet. */
static __attribute__((destructor)) void finish_hook(void)
{
    write_sync_record(HEAP_THREAD_WAITS);
}

EXPORTED int dlclose(void *handle)
{
    typedef int dlclose_function(void *handle);
    static dlclose_function *_Atomic next_dlclose;
    if (!next_dlclose)
        next_dlclose = (dlclose_function *)dlsym(RTLD_NEXT, "dlclose");
    write_sync_record(HEAP_THREAD_WAITS);
    int result = next_dlclose(handle);
    write_sync_record(HEAP_CODE_UNLOADED);
    return result;
}
