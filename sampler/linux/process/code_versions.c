#include "sampler/linux/process/code_versions.h"

#include "common/protocol/jitdump.h"
#include "sampler/linux/procfs/proc.h"

#include <sys/stat.h>
#include <unistd.h>

/* These bound the work of one read, and the memory. Beyond them, every page counts as changed. */
constexpr uint64_t MAX_READ_BYTES = 1U << 20;
constexpr uint64_t MAX_ENTRY_PAGES = 256;
constexpr size_t MAX_TABLE_ROWS = 1U << 18;
constexpr size_t MAX_READ_RECORDS = 2048;

void code_versions_deinit(struct code_versions *versions)
{
    table_deinit(&versions->pages);
    table_deinit(&versions->samples);
}

/* Notes that the runtime has logged code of `size` bytes at `start`. */
static void mark_changed(struct code_versions *versions, uint64_t start, uint64_t size)
{
    if (size / PAGE_BYTES > MAX_ENTRY_PAGES) {
        table_deinit(&versions->pages);
        return;
    }
    for (uint64_t number = start / PAGE_BYTES; number <= (start + size) / PAGE_BYTES; number++) {
        uint32_t id = table_find(&versions->pages, &number);
        if (id != NOT_FOUND)
            table_remove(&versions->pages, id);
    }
}

static struct code_page *intern_page(struct code_versions *versions, uint64_t runtime_addr)
{
    if (MAX(versions->pages.count, versions->samples.count) > MAX_TABLE_ROWS)
        code_versions_deinit(versions);
    return table_intern_row(&versions->pages,
                            &(struct code_page){.number = runtime_addr / PAGE_BYTES,
                                                .map_offset = versions->map_offset});
}

/* Reads the complete lines, START SIZE NAME, before `file_size`. */
static void read_map_lines(struct code_versions *versions, int fd, uint64_t file_size)
{
    if (file_size - versions->map_offset > MAX_READ_BYTES) {
        table_deinit(&versions->pages);
        versions->map_offset = file_size;
        return;
    }
    size_t size = file_size - versions->map_offset;
    AUTO_FREE char *text = allocate(size + 1, 1);
    if (pread(fd, text, size, (off_t)versions->map_offset) != (ssize_t)size)
        return;
    char *line = text;
    for (char *end, *size_text; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
        *end = '\0';
        uint64_t start = strtoull(line, &size_text, 16);
        mark_changed(versions, start, strtoull(size_text, nullptr, 16));
    }
    versions->map_offset += line - text;
}

void code_versions_read_map(struct code_versions *versions, int fd)
{
    struct map_growth growth = {.start_ns = versions->map_read_ns};
    struct stat status;
    versions->map_read_ns = get_monotonic_ns();
    if (fd < 0 || fstat(fd, &status) != 0)
        return;
    if ((uint64_t)status.st_size < versions->map_offset) {
        table_deinit(&versions->pages);
        versions->map_offset = versions->growth_count = 0;
    }
    growth.start_size = versions->map_offset;
    read_map_lines(versions, fd, (uint64_t)status.st_size);
    growth.end_size = versions->map_offset;
    if (growth.end_size == growth.start_size)
        return;
    /* The modification time is that of the last write. */
    uint64_t now_unix_ns = get_unix_time_ns(), now_ns = get_monotonic_ns();
    uint64_t age_ns = subtract_saturating(now_unix_ns, timespec_to_ns(status.st_mtim));
    growth.end_ns = now_ns - MIN(age_ns, now_ns - growth.start_ns);
    versions->growths[versions->growth_count++ % MAP_GROWTH_HISTORY] = growth;
}

static uint64_t estimate_map_size(const struct code_versions *versions, uint64_t time_ns)
{
    uint64_t size = versions->map_offset;
    for (size_t age = 1; age <= MIN(versions->growth_count, MAP_GROWTH_HISTORY); age++) {
        const struct map_growth *growth =
            &versions->growths[(versions->growth_count - age) % MAP_GROWTH_HISTORY];
        if (time_ns >= growth->end_ns)
            break;
        size = growth->start_size;
        if (time_ns > growth->start_ns)
            return size + (uint64_t)((double)(growth->end_size - size) *
                                     (double)(time_ns - growth->start_ns) /
                                     (double)(growth->end_ns - growth->start_ns));
    }
    return size;
}

uint64_t code_versions_get_by_map(struct code_versions *versions, uint64_t runtime_addr,
                                  uint64_t time_ns)
{
    uint64_t page_offset = intern_page(versions, runtime_addr)->map_offset;
    return make_code_version(CODE_VERSION_MAP_SIZE,
                             MIN(page_offset, estimate_map_size(versions, time_ns)));
}

void code_versions_read_jitdump(struct code_versions *versions, int fd)
{
    struct jitdump_header header;
    if (!versions->jitdump_offset && pread(fd, &header, sizeof header, 0) == sizeof header)
        versions->jitdump_offset = header.header_bytes;
    for (size_t i = 0; versions->jitdump_offset && i < MAX_READ_RECORDS; i++) {
        struct {
            struct jitdump_prefix prefix;
            union {
                struct jitdump_load load;
                struct jitdump_move move;
            };
        } record = {};
        ssize_t size = pread(fd, &record, sizeof record, (off_t)versions->jitdump_offset);
        if (record.prefix.record_bytes < sizeof record.prefix ||
            size < (ssize_t)MIN(sizeof record, record.prefix.record_bytes))
            return;
        if (record.prefix.kind == JITDUMP_LOAD)
            mark_changed(versions, record.load.code_addr, record.load.code_bytes);
        else if (record.prefix.kind == JITDUMP_MOVE)
            mark_changed(versions, record.move.code_addr, record.move.code_bytes);
        versions->jitdump_offset += record.prefix.record_bytes;
    }
}

/* V8 buffers megabytes of its jitdump, so only the memory shows a change in time. An unreadable
 * page counts as changed. */
static void hash_page(struct code_page *page, pid_t pid)
{
    uint8_t bytes[PAGE_BYTES];
    uint64_t start_ns = get_monotonic_ns();
    bool is_read = read_target_memory(pid, page->number * PAGE_BYTES, bytes, sizeof bytes);
    uint32_t hash = is_read ? hash_bytes(bytes, sizeof bytes) : page->hash + 1;
    if (!page->hashed_ns || hash != page->hash)
        page->stable_ns = get_monotonic_ns();
    page->hash = hash;
    page->hashed_ns = start_ns;
}

uint64_t code_versions_get_by_time(struct code_versions *versions, pid_t pid, uint64_t runtime_addr,
                                   uint64_t time_ns)
{
    struct code_page *page = intern_page(versions, runtime_addr);
    if (time_ns > page->hashed_ns)
        hash_page(page, pid);
    if (time_ns >= page->stable_ns) {
        struct code_sample *first =
            table_intern_row(&versions->samples, &(struct code_sample){runtime_addr, time_ns});
        if (first->time_ns < page->stable_ns)
            first->time_ns = time_ns;
        time_ns = first->time_ns;
    }
    return make_code_version(CODE_VERSION_TIME, time_ns);
}
