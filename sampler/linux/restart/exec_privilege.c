#include "sampler/linux/restart/exec_privilege.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool is_privilege_withheld(pid_t tid, const char *executable, const struct stat *file)
{
    struct task_status status;
    struct statvfs mount;
    bool sets_user = file->st_mode & S_ISUID, sets_group = file->st_mode & S_ISGID;
    bool has_capabilities = getxattr(executable, "security.capability", nullptr, 0) > 0;
    if (!(sets_user || sets_group || has_capabilities) || geteuid() == 0 ||
        !proc_read_status(tid, &status) || status.no_new_privileges ||
        (statvfs(executable, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return false;
    return has_capabilities || (sets_user && status.effective_uid != file->st_uid) ||
           (sets_group && status.effective_gid != file->st_gid);
}

/* Returns true if the path that was passed to exec still names `file`, and not a script. */
static bool is_exec_path_valid(pid_t tid, const struct address_space *space,
                               const struct stat *file)
{
    char path[PATH_MAX] = "";
    for (size_t i = 0; i < sizeof path - 1 && (!i || path[i - 1]); i++)
        if (!read_target_memory(tid, space->exec_path_addr + i, path + i, 1))
            return false;
    AUTO_FREE char *proc_path =
        string_format("/proc/%d/%s/%s", tid, *path == '/' ? "root" : "cwd", path);
    struct stat named_file;
    return stat(proc_path, &named_file) == 0 && named_file.st_ino == file->st_ino &&
           named_file.st_dev == file->st_dev;
}

static bool repeat_exec(const struct stop *stop, const struct stat *file)
{
    const struct address_space *space = address_space_get_current(stop->thread->process, stop->tid);
    struct unwind_registers registers = arch_get_unwind_registers(&stop->current);
    uint64_t sp = arch_get_stack_pointer(&registers), argument_count = 0;
    unsigned word_size = stop_get_pointer_size(stop);
    if (!space || !is_exec_path_valid(stop->tid, space, file) ||
        !read_target_memory(stop->tid, sp, &argument_count, word_size))
        return false;
    struct rerun rerun = {
        .arguments = {space->exec_path_addr, sp + word_size, sp + word_size * (argument_count + 2)},
        .continuation = RERUN_SINGLE_CALL};
    return stop_start_rerun(stop, &rerun);
}

void restore_exec_privilege(const struct stop *stop)
{
    AUTO_FREE char *executable = string_format("/proc/%d/exe", stop->tid);
    struct stat file;
    if (stat(executable, &file) == 0
            ? is_privilege_withheld(stop->tid, executable, &file) && !repeat_exec(stop, &file)
            : errno == EACCES)
        log_message("process %d was sampled during the exec of a program that may be set-user-ID, "
                    "and runs it without privilege; run csamp as root to avoid this",
                    stop->tid);
}
