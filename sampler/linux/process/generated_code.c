#include "sampler/linux/process/generated_code.h"

#include "common/base/text.h"
#include "common/os/user_files.h"
#include "sampler/linux/process/code_versions.h"
#include "sampler/linux/process/mapped_file.h"
#include "sampler/linux/procfs/mappings.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A file's time is that of the kernel's last tick, of which there are at least 100 a second. */
constexpr uint64_t FILE_TIME_RESOLUTION_NS = 10 * NS_PER_MS;

struct generated_code {
    pid_t pid, inner_pid;
    bool is_sampled;
    /* The process's /tmp if it is not csamp's, or -1. It outlives the process's namespace, so a map
     * that is written at exit can still be opened. */
    int private_tmp_fd;
    char *root_prefix; /* makes a path of the process valid for csamp */
    uint64_t polled_ns;
    struct code_versions versions;
};

/* Returns the time at which `pid` started, as a file written then would show it, or 0. */
static uint64_t read_start_unix_ns(pid_t pid)
{
    struct task_stat stat;
    struct timespec uptime;
    uint64_t now_unix_ns = get_unix_time_ns();
    if (clock_gettime(CLOCK_BOOTTIME, &uptime) != 0 || !proc_read_process_stat(pid, &stat))
        return 0;
    return now_unix_ns - timespec_to_ns(uptime) - FILE_TIME_RESOLUTION_NS +
           stat.start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

/* Resolves a symbolic link within the process's root directory. */
static int open_tmp_directory(pid_t pid)
{
    AUTO_FREE char *root = string_format("/proc/%d/root", pid);
    int root_fd = open(root, O_PATH | O_CLOEXEC);
    if (root_fd < 0)
        return -1;
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int fd = (int)syscall(SYS_openat2, root_fd, "tmp", &how, sizeof how);
    if (fd < 0)
        fd = openat(root_fd, "tmp", (int)how.flags | O_NOFOLLOW);
    close(root_fd);
    return fd;
}

static void close_private_tmp(struct generated_code *code)
{
    if (code->private_tmp_fd >= 0)
        close(code->private_tmp_fd);
    code->private_tmp_fd = -1;
}

static void locate_files(struct binary *jit)
{
    struct generated_code *code = jit->generated;
    struct stat own, theirs;
    code->private_tmp_fd = open_tmp_directory(code->pid);
    bool is_shared = code->private_tmp_fd < 0
                         ? code->inner_pid == code->pid
                         : stat("/tmp", &own) == 0 && fstat(code->private_tmp_fd, &theirs) == 0 &&
                               own.st_dev == theirs.st_dev && own.st_ino == theirs.st_ino;
    if (is_shared)
        close_private_tmp(code);
    code->root_prefix = is_shared ? string_copy("") : string_format("/proc/%d/root", code->pid);
    free((char *)jit->recorded.path);
    jit->recorded.path = string_format("%s/tmp/perf-%d.map", code->root_prefix, code->inner_pid);
    jit->recorded.row.mtime_ns = read_start_unix_ns(code->pid);
    code->is_sampled = true;

    AUTO_ARRAY mapping_array mappings = {};
    proc_list_code_mappings(code->pid, &mappings);
    array_for_each(mapping, &mappings) {
        generated_code_check_mapping(jit, code->pid, mapping);
        mapping_deinit(mapping);
    }
}

void generated_code_check_mapping(struct binary *jit, pid_t tid, const struct mapping *mapping)
{
    if (!jit->generated->is_sampled || jit->jitdump_fd >= 0 || !mapping->inode ||
        fnmatch("jit-[0-9]*.dump", path_get_basename(mapping->path), 0) != 0 ||
        (jit->jitdump_fd = open_mapped_file(tid, mapping, jit->recorded.row.owner_uid)) < 0)
        return;
    jit->recorded.jitdump_path = string_format("%s%s", jit->generated->root_prefix, mapping->path);
    recorded_module_invalidate(&jit->recorded);
}

/* The symbolizer checks who owns the map, and when it was written. */
static void open_map(struct binary *jit)
{
    struct generated_code *code = jit->generated;
    AUTO_FREE char *path = code->private_tmp_fd < 0
                               ? string_copy(jit->recorded.path)
                               : string_format("/proc/self/fd/%d/%s", code->private_tmp_fd,
                                               path_get_basename(jit->recorded.path));
    int fd = open_as_user(jit->recorded.row.owner_uid, path, O_NOFOLLOW);
    if (fd < 0)
        return;
    if (jit->fd >= 0) {
        close(jit->fd);
        code_versions_deinit(&code->versions);
        code->versions = (struct code_versions){};
    }
    jit->fd = fd;
}

void generated_code_poll(struct binary *jit)
{
    struct generated_code *code = jit->generated;
    struct stat status;
    if (!code->is_sampled)
        return;
    code->polled_ns = get_monotonic_ns();
    /* A runtime may replace the map that an older process left. */
    if (jit->fd < 0 || (fstat(jit->fd, &status) == 0 && !status.st_nlink))
        open_map(jit);
    if (jit->jitdump_fd >= 0)
        code_versions_read_jitdump(&code->versions, jit->jitdump_fd);
    else
        code_versions_read_map(&code->versions, jit->fd);
}

void generated_code_finish(struct binary *jit)
{
    generated_code_poll(jit);
    close_private_tmp(jit->generated);
}

static uint64_t get_code_version(struct recorded_module *module, uint64_t runtime_addr,
                                 uint64_t time_ns)
{
    static_assert(offsetof(struct binary, recorded) == 0);
    struct binary *jit = (struct binary *)module;
    struct generated_code *code = jit->generated;
    if (!code->is_sampled)
        locate_files(jit);
    if (time_ns > code->polled_ns)
        generated_code_poll(jit);
    return jit->jitdump_fd >= 0
               ? code_versions_get_by_time(&code->versions, code->pid, runtime_addr, time_ns)
               : code_versions_get_by_map(&code->versions, runtime_addr, time_ns);
}

struct binary *generated_code_open(struct binary_cache *binaries, pid_t pid, pid_t inner_pid,
                                   uid_t owner)
{
    struct binary *jit = allocate(1, sizeof *jit);
    jit->fd = jit->jitdump_fd = -1;
    jit->generated = allocate(1, sizeof *jit->generated);
    *jit->generated =
        (struct generated_code){.pid = pid, .inner_pid = inner_pid, .private_tmp_fd = -1};
    jit->recorded = (struct recorded_module){
        .row = {.kind = MODULE_JIT, .jit_pid = (uint32_t)pid, .owner_uid = owner},
        .path = string_copy(""), /* until locate_files */
        .build_id = "",
        .get_code_version = get_code_version};
    return binary_cache_insert(binaries, jit);
}

void generated_code_destroy(struct generated_code *code)
{
    if (!code)
        return;
    close_private_tmp(code);
    code_versions_deinit(&code->versions);
    free(code->root_prefix);
    free(code);
}
