#include "sampler/linux/restart/vdso_stub.h"

#include "common/base/byte_reader.h"
#include "sampler/linux/arch/arch.h"

#include <sys/ptrace.h>

/* The only format of .eh_frame_hdr that linkers write: a version, three encodings, a pointer, a
 * count, and then pairs of a function and its FDE, relative to the header. */
constexpr uint32_t INDEX_FORMAT = 0x3b031b01;
constexpr size_t INDEX_HEADER_BYTES = 12;
constexpr uint8_t CFA_SET_LOC = 1;
constexpr size_t MAX_FDE_BYTES = 192;

/* The kernel has already applied the tables of alternative instructions, so they can be
 * overwritten. On x86 they end the loaded segment, which must contain the stub's system call for
 * unwinders to find its rules. A stub without unwind rules goes in the padding. */
static uint64_t choose_stub_addr(const struct address_space *space, const struct region *vdso,
                                 struct stub stub)
{
    uint64_t start = (vdso->binary->unused_vaddr + 7) & ~UINT64_C(7);
    if (stub.rules_size && start && start + stub.size <= vdso->binary->unused_end_vaddr)
        return vdso->code.bias + start;
    return space->vdso_end - stub.size;
}

uint64_t stub_find_containing(struct address_space *space, pid_t tid, uint64_t pc)
{
    bool in_vdso = space && pc >= space->vdso_start && pc < space->vdso_end;
    const struct region *vdso = in_vdso ? address_space_find_region(space, tid, pc) : nullptr;
    if (!vdso)
        return 0;
    struct stub stub = arch_get_stub(space->cpu);
    uint64_t stub_addr = choose_stub_addr(space, vdso, stub);
    return pc - stub_addr < stub.size ? stub_addr : 0;
}

/* Compares each word, because another ticker may be writing the same bytes. */
static bool patch_code(pid_t tid, uint64_t runtime_addr, const uint8_t *bytes, size_t size,
                       bool requires_zeros)
{
    for (size_t offset = 0; offset < size; offset += sizeof(long)) {
        long new_word, existing;
        memcpy(&new_word, bytes + offset, sizeof new_word);
        if (!read_target_memory(tid, runtime_addr + offset, &existing, sizeof existing))
            return false;
        if (existing != new_word &&
            ((existing && requires_zeros) ||
             ptrace(PTRACE_POKETEXT, tid, runtime_addr + offset, new_word) != 0))
            return false;
    }
    return true;
}

static void store_offset(uint8_t *bytes, uint64_t offset)
{
    memcpy(bytes, &(uint32_t){(uint32_t)offset}, 4);
}

/* pthread_cancel unwinds from the blocked call, and skips the program's destructors if it finds no
 * unwind rules. The index cannot grow, so its last entry is redirected to a longer copy of its FDE,
 * in the vDSO's padding, that also covers the stub. */
static void install_unwind_rules(const struct address_space *space, const struct region *vdso,
                                 pid_t tid, uint64_t stub_addr, struct stub stub)
{
    const GElf_Phdr *index = elf_file_find_segment(&vdso->binary->elf, PT_GNU_EH_FRAME);
    uint32_t header[INDEX_HEADER_BYTES / 4];
    int32_t last[2];
    uint8_t fde[MAX_FDE_BYTES];
    uint64_t index_addr = index ? vdso->code.bias + index->p_vaddr : 0;
    if (!stub.rules_size || !read_target_memory(tid, index_addr, header, sizeof header) ||
        header[0] != INDEX_FORMAT || !header[2])
        return;
    uint64_t last_addr = index_addr + INDEX_HEADER_BYTES + (header[2] - 1) * sizeof last;
    uint64_t copy_addr = space->vdso_end - sizeof fde;
    if (!read_target_memory(tid, last_addr, last, sizeof last) ||
        index_addr + last[1] == copy_addr ||
        !read_target_memory(tid, index_addr + last[1], fde, sizeof fde))
        return;
    uint64_t function_addr = index_addr + last[0], fde_addr = index_addr + last[1];
    struct byte_reader reader = reader_from_bytes(fde, sizeof fde);
    size_t size = 4 + reader_read_uint(&reader, 4);
    uint64_t cie_addr = fde_addr + 4 - reader_read_uint(&reader, 4);
    bool is_pc_relative = fde_addr + 8 + (int32_t)reader_read_uint(&reader, 4) == function_addr;
    if (!is_pc_relative || size + 5 + stub.rules_size > sizeof fde)
        return;
    memset(fde + size, 0, sizeof fde - size);
    store_offset(fde, sizeof fde - 4);
    store_offset(fde + 4, copy_addr + 4 - cie_addr);
    store_offset(fde + 8, function_addr - (copy_addr + 8));
    store_offset(fde + 12, stub_addr + stub.covered_size - function_addr);
    fde[size] = CFA_SET_LOC;
    store_offset(fde + size + 1, stub_addr - (copy_addr + size + 1));
    memcpy(fde + size + 5, stub.rules, stub.rules_size);
    last[1] = (int32_t)(copy_addr - index_addr);
    if (patch_code(tid, copy_addr, fde, sizeof fde, true))
        patch_code(tid, last_addr, (const uint8_t *)last, sizeof last, false);
}

uint64_t stub_install(struct address_space *space, pid_t tid, enum cpu_kind cpu)
{
    const struct region *vdso =
        space ? address_space_find_region(space, tid, space->vdso_start) : nullptr;
    struct stub stub = arch_get_stub(cpu);
    uint8_t existing[MAX_STUB_BYTES];
    if (!vdso)
        return 0;
    uint64_t stub_addr = choose_stub_addr(space, vdso, stub);
    bool is_in_padding = stub_addr + stub.size == space->vdso_end;
    if (read_target_memory(tid, stub_addr, existing, stub.size) &&
        memcmp(existing, stub.code, stub.size) == 0)
        return stub_addr;
    if (!is_in_padding)
        install_unwind_rules(space, vdso, tid, stub_addr, stub);
    return patch_code(tid, stub_addr, stub.code, stub.size, is_in_padding) ? stub_addr : 0;
}
