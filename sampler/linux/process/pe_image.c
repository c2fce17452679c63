#include "sampler/linux/process/pe_image.h"

#include "sampler/linux/procfs/mappings.h"

static struct binary *open_image_at(struct binary_cache *binaries, pid_t tid,
                                    const struct mapping *mapping, uint64_t base, uid_t owner)
{
    CLEANUP(mapping_deinit) struct mapping header = {};
    if (!proc_find_mapping(tid, base, &header) || header.start != base || !header.inode ||
        header.file_offset)
        return nullptr;
    struct binary *binary = binary_cache_open(binaries, tid, &header, owner);
    if (!binary || (binary->elf.pe && mapping->start - base < binary->elf.pe->headers.image_size))
        return binary;
    binary_cache_release(binaries, binary);
    return nullptr;
}

/* Returns the base address that the alignment of `mapping` suggests, or 0. Code usually follows the
 * headers, and the whole image is executable while Wine loads it. */
static uint64_t infer_base(const struct binary_cache *binaries, const struct mapping *mapping)
{
    uint64_t offset = mapping->start % PE_IMAGE_ALIGNMENT;
    return offset == PE_HEADER_BYTES || (!offset && binaries->has_opened_pe)
               ? mapping->start - offset
               : 0;
}

struct binary *pe_image_open_binary(struct binary_cache *binaries, pid_t tid,
                                    const struct mapping *mapping, uint64_t lower_base, uid_t owner,
                                    uint64_t *bias)
{
    uint64_t bases[] = {mapping->header_addr, infer_base(binaries, mapping), lower_base};
    for (size_t i = 0; !mapping->inode && i < COUNT_OF(bases); i++) {
        struct binary *binary =
            bases[i] ? open_image_at(binaries, tid, mapping, bases[i], owner) : nullptr;
        if (binary) {
            *bias = bases[i] - binary->elf.pe->headers.image_base;
            return binary;
        }
    }
    return nullptr;
}
