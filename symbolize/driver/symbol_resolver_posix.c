/* Reads each module in its own worker process. Modules are read concurrently, and a corrupt file
 * that crashes or hangs a library affects only that module. */
#include "symbolize/core/symbol_resolver.h"

#include "symbolize/elf/elf_resolver.h"
#include "symbolize/jit/jit_resolver.h"
#include "symbolize/locate/debuginfod.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* CPU time limits for opening a module and for each batch, far above what a valid file needs. */
constexpr uint64_t OPENING_BUDGET_SECONDS = 60;
constexpr uint64_t BASE_BUDGET_SECONDS = 10;
constexpr uint64_t DWARF_BYTES_PER_BUDGET_SECOND = 1000000;
constexpr uint64_t ADDRESSES_PER_BUDGET_SECOND = 1000;

struct symbol_resolver {
    const struct module_query *query;
    const address_array *addresses;
    enum resolver_request request;
    pid_t worker; /* 0 if not running */
    int socket, start_errno;
    bool without_dwarf;
};

struct request_header {
    enum resolver_request request;
    uint64_t address_count;
};

struct reply_header {
    struct result_summary summary;
    uint64_t string_bytes, row_count, code_bytes;
    uint64_t failed; /* if nonzero, the only string is the error message */
};

static void send_bytes(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return;
        done += MAX(sent, 0);
    }
}

static bool receive_bytes(int socket, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t read_size = read(socket, (char *)bytes + done, size - done);
        if (read_size == 0 || (read_size < 0 && errno != EINTR))
            return false;
        done += MAX(read_size, 0);
    }
    return true;
}

static void send_results(int socket, const struct symbol_results *results, bool failed)
{
    AUTO_ARRAY byte_array strings = {};
    array_for_each(text, &results->strings.strings)
        array_append(&strings, *text, strlen(*text) + 1);
    struct reply_header header = {results->summary, strings.count, results->rows.count,
                                  results->code.count, failed};
    send_bytes(socket, &header, sizeof header);
    send_bytes(socket, strings.items, strings.count);
    send_bytes(socket, results->rows.items, results->rows.count * sizeof *results->rows.items);
    send_bytes(socket, results->code.items, results->code.count);
}

static bool receive_results(int socket, struct symbol_results *results, bool *failed)
{
    struct reply_header header;
    if (!receive_bytes(socket, &header, sizeof header))
        return false;
    AUTO_FREE char *strings = allocate(header.string_bytes + 1, 1);
    array_extend_to(&results->rows, header.row_count);
    array_extend_to(&results->code, header.code_bytes);
    if (!receive_bytes(socket, strings, header.string_bytes) ||
        !receive_bytes(socket, results->rows.items,
                       header.row_count * sizeof(struct symbol_result)) ||
        !receive_bytes(socket, results->code.items, header.code_bytes)) {
        results->rows.count = results->code.count = 0;
        return false;
    }
    for (size_t offset = 0; offset < header.string_bytes; offset += strlen(strings + offset) + 1)
        string_pool_add(&results->strings, strings + offset);
    results->summary = header.summary;
    *failed = header.failed;
    return true;
}

static void set_cpu_time_limit(uint64_t seconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = (time_t)seconds}, nullptr);
}

static bool resolve_batch(const struct symbol_resolver *resolver, struct elf_resolver **elf,
                          const address_array *addresses, struct symbol_results *results,
                          struct error *error)
{
    set_cpu_time_limit(OPENING_BUDGET_SECONDS);
    if (resolver->query->module.kind == MODULE_JIT)
        return jit_resolve_addresses(resolver->query, addresses, results, error);
    if (!*elf && !(*elf = elf_resolver_open(resolver->query, !resolver->without_dwarf, error)))
        return false;
    set_cpu_time_limit(BASE_BUDGET_SECONDS + addresses->count / ADDRESSES_PER_BUDGET_SECOND +
                       elf_resolver_get_dwarf_size(*elf) / DWARF_BYTES_PER_BUDGET_SECOND);
    if (resolver->request == REQUEST_CODE)
        elf_resolver_read_code(*elf, addresses, results);
    else if (resolver->request == REQUEST_TARGETS)
        elf_resolver_resolve_targets(*elf, addresses, results);
    else
        elf_resolver_resolve_addresses(*elf, addresses, results);
    return true;
}

static void serve_requests(struct symbol_resolver *resolver, int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){});
    signal(SIGPROF, SIG_DFL);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* keep library output out of the report */
    struct elf_resolver *elf = nullptr;
    for (struct request_header header; receive_bytes(socket, &header, sizeof header);) {
        size_t count = header.address_count;
        resolver->request = header.request;
        AUTO_ARRAY address_array addresses = {};
        array_extend_to(&addresses, count);
        if (!receive_bytes(socket, addresses.items, count * sizeof *addresses.items))
            return;
        CLEANUP(symbol_results_deinit) struct symbol_results results = {};
        struct error error;
        bool resolved = resolve_batch(resolver, &elf, &addresses, &results, &error);
        if (!resolved)
            string_pool_add(&results.strings, error.message);
        send_results(socket, &results, !resolved);
    }
}

static void start_worker(struct symbol_resolver *resolver)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        resolver->start_errno = errno;
        return;
    }
    debuginfod_prepare_to_fork();
    pid_t worker = fork();
    if (worker == 0) {
        close(sockets[0]);
        serve_requests(resolver, sockets[1]);
        _exit(0);
    }
    resolver->start_errno = errno;
    resolver->worker = MAX(worker, 0);
    resolver->socket = sockets[0];
    close(sockets[1]);
    if (worker < 0)
        close(sockets[0]);
}

/* Returns the worker's wait status, or 0 if there is no worker. */
static int stop_worker(struct symbol_resolver *resolver)
{
    int status = 0;
    if (!resolver->worker)
        return status;
    /* Workers forked later inherit this socket, so close alone would not signal end of file. */
    shutdown(resolver->socket, SHUT_RDWR);
    close(resolver->socket);
    waitpid(resolver->worker, &status, 0);
    resolver->worker = 0;
    return status;
}

/* Returns the cause of a worker's failure and the remedy, given its wait `status`. */
static const char *describe_worker_failure(int status)
{
    int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal_number == SIGPROF)
        return "the worker process exceeded its CPU time limit";
    if (signal_number == SIGXCPU)
        return "the worker process exceeded `ulimit -t`; raise it and run csamp-symbolize";
    if (signal_number == SIGKILL)
        return "the worker process was killed, as the kernel does when memory or `ulimit -t` is "
               "exhausted; run csamp-symbolize with more of them";
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_OUT_OF_MEMORY)
        return "the worker process ran out of memory; run csamp-symbolize with more memory or a "
               "higher `ulimit -v`";
    return "the file is corrupt; rebuild or reinstall it";
}

struct symbol_resolver *symbol_resolver_create(const struct module_query *query)
{
    struct symbol_resolver *resolver = allocate(1, sizeof *resolver);
    resolver->query = query;
    return resolver;
}

void symbol_resolver_destroy(struct symbol_resolver *resolver)
{
    stop_worker(resolver);
    free(resolver);
}

void symbol_resolver_submit_addresses(struct symbol_resolver *resolver,
                                      const address_array *addresses)
{
    symbol_resolver_submit_request(resolver, REQUEST_SOURCES, addresses);
}

void symbol_resolver_submit_request(struct symbol_resolver *resolver, enum resolver_request request,
                                    const address_array *addresses)
{
    struct request_header header = {request, addresses->count};
    resolver->request = request;
    resolver->addresses = addresses;
    if (!resolver->worker)
        start_worker(resolver);
    if (resolver->worker) {
        send_bytes(resolver->socket, &header, sizeof header);
        send_bytes(resolver->socket, addresses->items, addresses->count * sizeof *addresses->items);
    }
}

bool symbol_resolver_collect_results(struct symbol_resolver *resolver,
                                     struct symbol_results *results, struct error *error)
{
    const char *path = resolver->query->path;
    bool failed;
    if (!resolver->worker)
        return fail(
            error,
            "cannot start a worker process to read %s: %s; check `ulimit -u` and `ulimit -n`", path,
            strerror(resolver->start_errno));
    if (receive_results(resolver->socket, results, &failed))
        return !failed || fail(error, "%s", string_pool_get(&results->strings, 1));
    const char *cause = describe_worker_failure(stop_worker(resolver));
    if (resolver->without_dwarf)
        return fail(error, "cannot read %s: %s", path, cause);
    resolver->without_dwarf = true;
    symbol_resolver_submit_request(resolver, resolver->request, resolver->addresses);
    if (!symbol_resolver_collect_results(resolver, results, error))
        return false;
    log_message("cannot read the debug information of %s, so it has no source lines: %s", path,
                cause);
    return true;
}
