#include "sampler/linux/process/moved_code.h"

#include "sampler/linux/procfs/mappings.h"

constexpr size_t COMPARED_BYTES = 256;
/* The largest gap that segment alignment leaves between code and data. */
constexpr uint64_t MAX_SEGMENT_GAP_BYTES = UINT64_C(4) << 20;

enum code_comparison moved_code_compare(pid_t tid, const struct mapping *mapping,
                                        const struct binary *binary, uint64_t bias)
{
    array_for_each(segment, &binary->elf.segments) {
        uint64_t segment_start = bias + segment->p_vaddr;
        uint64_t start = MAX(segment_start, mapping->start);
        uint64_t end = MIN(segment_start + segment->p_filesz, mapping->end);
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || start >= end)
            continue;
        /* Compare the end: the start may be the ELF header, which a copied image has modified. */
        size_t size = MIN(end - start, COMPARED_BYTES);
        uint8_t in_memory[COMPARED_BYTES], in_file[COMPARED_BYTES] = {};
        if (!read_target_memory(tid, end - size, in_memory, size) ||
            memcmp(in_memory, in_file, size) == 0)
            return CODE_UNAVAILABLE;
        uint64_t file_offset = segment->p_offset + (end - size - segment_start);
        bool is_equal = elf_file_read(&binary->elf, in_file, size, file_offset) &&
                        memcmp(in_memory, in_file, size) == 0;
        return is_equal ? CODE_MATCHES : CODE_DIFFERS;
    }
    return CODE_DIFFERS;
}

static struct binary *open_neighbor(struct binary_cache *binaries, pid_t tid,
                                    const struct mapping *mapping, uint64_t neighbor_addr,
                                    uid_t owner, uint64_t *bias)
{
    CLEANUP(mapping_deinit) struct mapping neighbor = {};
    if (!proc_find_mapping(tid, neighbor_addr, &neighbor) || !neighbor.inode ||
        neighbor.inode == mapping->inode || neighbor.start > mapping->end + MAX_SEGMENT_GAP_BYTES)
        return nullptr;
    struct binary *binary = binary_cache_open(binaries, tid, &neighbor, owner);
    if (!binary)
        return nullptr;
    /* Several segments can share a page of the file, so each gives a candidate bias. */
    array_for_each(segment, &binary->elf.segments)
        if (mapping_compute_segment_bias(&neighbor, segment, bias) &&
            moved_code_compare(tid, mapping, binary, *bias) == CODE_MATCHES)
            return binary;
    binary_cache_release(binaries, binary);
    return nullptr;
}

struct binary *moved_code_open_binary(struct binary_cache *binaries, pid_t tid,
                                      const struct mapping *mapping, uid_t owner, uint64_t *bias)
{
    if (!mapping->borders_other_file)
        return nullptr;
    struct binary *binary = open_neighbor(binaries, tid, mapping, mapping->start - 1, owner, bias);
    if (!binary)
        binary = open_neighbor(binaries, tid, mapping, mapping->end, owner, bias);
    if (!binary)
        *bias = 0;
    return binary;
}
