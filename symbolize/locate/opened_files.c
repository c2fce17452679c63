#include "symbolize/locate/opened_files.h"

#include "common/elf/elf_file.h"
#include "common/os/user_files.h"

#include <fcntl.h>

void opened_file_read_identity(struct opened_file *opened)
{
    CLEANUP(elf_file_deinit) struct elf_file file = {};
    struct error ignored;
    int fd = opened->jit_pid ? -1 : close_unless_regular(fcntl(opened->fd, F_DUPFD_CLOEXEC, 0));
    if (fd < 0 || !elf_file_init(&file, fd, ELF_C_READ, opened->path, &ignored))
        return;
    opened->build_id = string_copy(file.build_id);
    opened->file_size = file.file_size;
    opened->mtime_ns = file.mtime_ns;
}

static bool is_other_build(const struct module_query *query, const struct opened_file *opened)
{
    return opened->build_id && !module_query_matches_build(query, opened->build_id,
                                                           opened->file_size, opened->mtime_ns);
}

int dup_next_opened_file(const struct module_query *query, size_t *position)
{
    while (*position < query->options->opened.count) {
        const struct opened_file *opened = &query->options->opened.items[(*position)++];
        if (opened->jit_pid != query->module.jit_pid || is_other_build(query, opened) ||
            strcmp(opened->path, query->path) != 0)
            continue;
        int fd = close_unless_regular(fcntl(opened->fd, F_DUPFD_CLOEXEC, 0));
        if (fd >= 0)
            return fd;
    }
    return -1;
}
