#include "report/system/system.h"

#include "common/os/os.h"
#include "common/os/user_files.h"
#include "symbolize/locate/debuginfod.h"

#include <limits.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

void prepare_standard_output(void)
{
    /* The parent process may have set SIGPIPE to SIG_IGN. */
    signal(SIGPIPE, SIG_DFL);
}

void disable_stream_locking(FILE *file)
{
    __fsetlocking(file, FSETLOCKING_BYCALLER);
}

void raise_open_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static char temporary_path[PATH_MAX];

static void handle_termination_signal(int signal_number)
{
    unlink(temporary_path);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/* The advice covers every page of the block's mapping. Otherwise it would split the mapping, and
 * realloc would have to copy the block. */
static void advise_huge_pages(void *block)
{
    size_t offset = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - offset, offset + malloc_usable_size(block), MADV_HUGEPAGE);
}

void enable_huge_pages(void)
{
    large_block_callback = advise_huge_pages;
}

void remove_file_on_signal(const char *path)
{
    static const int signal_numbers[] = {SIGINT, SIGTERM, SIGHUP};
    snprintf(temporary_path, sizeof temporary_path, "%s", path);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        if (signal(signal_numbers[i], handle_termination_signal) == SIG_IGN)
            signal(signal_numbers[i], SIG_IGN);
}

unsigned get_terminal_width(FILE *file)
{
    struct winsize size;
    if (!isatty(fileno(file)))
        return 0;
    return ioctl(fileno(file), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

unsigned get_character_width(uint32_t code_point)
{
    /* Output is UTF-8 regardless of the user's locale. */
    static locale_t utf8;
    if (code_point < 0x80)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t previous = uselocale(utf8);
    int columns = wcwidth((wchar_t)code_point);
    uselocale(previous);
    return columns < 0 ? 1 : (unsigned)columns;
}

bool path_is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode));
}

FILE *open_source_file(const char *path, uint32_t owner_uid, uint64_t *changed_unix_ns)
{
    struct stat status;
    int fd = open_as_user(owner_uid, path, 0);
    FILE *file = fd < 0 ? nullptr : fdopen(fd, "rb");
    if (file && fstat(fileno(file), &status) == 0)
        *changed_unix_ns = timespec_to_ns(status.st_mtim);
    return file;
}

FILE *download_source_file(const char *build_id, const char *path)
{
    int fd = debuginfod_fetch_source(build_id, path);
    FILE *file = fd < 0 ? nullptr : fdopen(fd, "rb");
    if (file)
        rewind(file); /* a new download is positioned at its end */
    return file;
}

bool is_same_file(const char *path, const char *other_path)
{
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other_path, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
