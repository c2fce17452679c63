#include "sampler/linux/procfs/mappings.h"

#include "common/pe/pe_file.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The argument of PROCMAP_QUERY, which the headers of kernels before 6.11 lack. */
struct mapping_query {
    uint64_t struct_size, query_flags, query_addr;
    uint64_t start, end, permissions, page_size, file_offset, inode;
    uint32_t device_major, device_minor, path_size, build_id_size;
    uint64_t path_addr, build_id_addr;
};

#define MAPPING_QUERY_REQUEST _IOWR('f', 17, struct mapping_query)
enum { QUERY_EXECUTABLE = 0x04, QUERY_COVERING_OR_NEXT = 0x10 };

struct code_listing {
    mapping_array *mappings;
    uint64_t previous_end, previous_inode, header_addr;
};

static bool may_be_pe_header(const struct mapping *mapping)
{
    return mapping->start % PE_IMAGE_ALIGNMENT == 0 &&
           mapping->end - mapping->start == PE_HEADER_BYTES;
}

static void list_mapping(void *context, const struct mapping *mapping)
{
    struct code_listing *listing = context;
    mapping_array *mappings = listing->mappings;
    struct mapping *last = mappings->count ? &array_get_last(mappings) : nullptr;
    /* The kernel may repeat a line when the mappings change during the read. */
    if (last && mapping->start < last->end)
        return;
    bool is_same_file = mapping->inode == listing->previous_inode;
    if (last && last->end == listing->previous_end)
        last->borders_other_file |= mapping->inode && !is_same_file;
    if (mapping->inode && !mapping->file_offset)
        listing->header_addr = may_be_pe_header(mapping) ? mapping->start : 0;
    else if (mapping->start != listing->previous_end)
        listing->header_addr = 0;
    if (mapping->executable) {
        array_push(mappings, *mapping);
        array_get_last(mappings).path = string_copy(mapping->path);
        array_get_last(mappings).header_addr = listing->header_addr;
        array_get_last(mappings).borders_other_file = listing->previous_inode && !is_same_file;
    }
    listing->previous_end = mapping->end;
    listing->previous_inode = mapping->inode;
}

size_t proc_list_code_mappings(pid_t tid, mapping_array *mappings)
{
    return proc_visit_mappings(tid, list_mapping, &(struct code_listing){.mappings = mappings});
}

bool proc_scan_for_mapping(pid_t tid, uint64_t runtime_addr, struct mapping *mapping)
{
    int fd = proc_open("%d/maps", tid);
    AUTO_FCLOSE FILE *file = fd < 0 ? nullptr : fdopen(fd, "r");
    AUTO_FREE char *line = nullptr;
    size_t capacity = 0;
    for (struct mapping next = {}; file && getline(&line, &capacity, file) > 0;)
        if (parse_mapping(line, &next) && next.end > runtime_addr) {
            *mapping = next;
            mapping->path = string_copy(next.path);
            return true;
        }
    return false;
}

bool proc_find_mapping(pid_t tid, uint64_t runtime_addr, struct mapping *mapping)
{
    char path[PATH_MAX];
    *path = '\0';
    struct mapping_query query = {.struct_size = sizeof query,
                                  .query_flags = QUERY_COVERING_OR_NEXT,
                                  .query_addr = runtime_addr,
                                  .path_size = sizeof path,
                                  .path_addr = (uintptr_t)path};
    int fd = proc_open("%d/maps", tid);
    if (fd < 0)
        return false;
    int query_errno = ioctl(fd, MAPPING_QUERY_REQUEST, &query) == 0 ? 0 : errno;
    close(fd);
    if (query_errno)
        return query_errno != ENOENT && proc_scan_for_mapping(tid, runtime_addr, mapping);
    bool is_deleted = strip_deleted_suffix(path);
    *mapping = (struct mapping){.start = query.start,
                                .end = query.end,
                                .file_offset = query.file_offset,
                                .inode = query.inode,
                                .executable = query.permissions & QUERY_EXECUTABLE,
                                .deleted = is_deleted,
                                .path = string_copy(path)};
    return true;
}
