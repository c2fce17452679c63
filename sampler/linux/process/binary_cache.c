#include "sampler/linux/process/binary_cache.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "sampler/linux/process/generated_code.h"
#include "sampler/linux/process/image_copy.h"
#include "sampler/linux/process/mapped_file.h"
#include "sampler/linux/procfs/resource_limits.h"
#include "sampler/script/runtime.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t MAX_UNUSED_BINARIES = 128;
constexpr size_t MAX_DYNAMIC_NAME_BYTES = 64U << 20;
constexpr size_t MAX_DYNAMIC_SEGMENT_BYTES = 64U << 10;

/* A root process that exited before it was inspected may have changed its user first. */
static uid_t infer_owner(uid_t owner, pid_t tid, int fd)
{
    struct stat status;
    return owner == 0 && kill(tid, 0) != 0 && fstat(fd, &status) == 0 ? status.st_uid : owner;
}

static bool has_leak_checker(const struct elf_file *elf, const char *path)
{
    const char *name = path_get_basename(path);
    if (text_starts_with(name, "libasan.") || text_starts_with(name, "liblsan.") ||
        text_starts_with(name, "libclang_rt.asan"))
        return true;
    GElf_Shdr header;
    bool is_program = elf_file_find_segment(elf, PT_INTERP);
    Elf_Scn *section = is_program ? elf_file_find_section(elf, ".dynstr", &header) : nullptr;
    Elf_Data *names = section && header.sh_size <= MAX_DYNAMIC_NAME_BYTES
                          ? elf_getdata(section, nullptr)
                          : nullptr;
    static const char *const symbols[] = {"__asan_init", "__lsan_init", "__lsan_do_leak_check"};
    for (size_t i = 0; names && names->d_buf && i < COUNT_OF(symbols); i++)
        if (memmem(names->d_buf, names->d_size, symbols[i], strlen(symbols[i]) + 1))
            return true;
    return false;
}

/* Linkers add DT_DEBUG to programs only, whereas the C library has PT_INTERP too. */
static bool is_program_file(const struct elf_file *elf)
{
    const GElf_Phdr *segment = elf_file_find_segment(elf, PT_DYNAMIC);
    Elf_Data *entries = segment && segment->p_filesz <= MAX_DYNAMIC_SEGMENT_BYTES
                            ? elf_getdata_rawchunk(elf->elf, (int64_t)segment->p_offset,
                                                   segment->p_filesz, ELF_T_DYN)
                            : nullptr;
    GElf_Dyn entry;
    for (int i = 0; entries && gelf_getdyn(entries, i, &entry); i++)
        if (entry.d_tag == DT_DEBUG)
            return true;
    return elf->header.e_type == ET_EXEC;
}

static void set_code_range(struct binary *binary)
{
    struct recorded_module *module = &binary->recorded;
    module->code_start = UINT64_MAX;
    array_for_each(segment, &binary->elf.segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            module->code_start = MIN(module->code_start, segment->p_vaddr);
            module->code_end = MAX(module->code_end, segment->p_vaddr + segment->p_memsz);
        }
}

static void detect_interpreter(struct binary *binary)
{
    binary->interpreter = interpreter_detect(&binary->elf, binary->recorded.path);
    if (binary->interpreter && !binary->interpreter->unsupported_reason)
        binary->recorded.row.role =
            binary->interpreter->is_embedded ? ROLE_INTERPRETER_HOST : ROLE_INTERPRETER;
}

static void destroy_binary(void *object)
{
    struct binary *binary = object;
    if (binary->table)
        unwind_table_destroy(binary->table);
    if (binary->fd >= 0 && !binary->elf.elf)
        close(binary->fd);
    if (binary->jitdump_fd >= 0)
        close(binary->jitdump_fd);
    if (binary->interpreter)
        binary->interpreter->runtime->destroy(binary->interpreter);
    generated_code_destroy(binary->generated);
    elf_file_deinit(&binary->elf);
    free((char *)binary->recorded.jitdump_path);
    free((char *)binary->recorded.path);
    free(binary);
}

static bool is_same_file(const struct binary *a, const struct binary *b)
{
    return a->inode == b->inode && !a->generated &&
           a->recorded.row.file_size == b->recorded.row.file_size &&
           a->recorded.row.mtime_ns == b->recorded.row.mtime_ns &&
           a->recorded.row.owner_uid == b->recorded.row.owner_uid &&
           strcmp(a->elf.build_id, b->elf.build_id) == 0 &&
           strcmp(a->recorded.path, b->recorded.path) == 0 &&
           memcmp(a->head, b->head, sizeof a->head) == 0;
}

static struct binary *retain_existing(struct binary_cache *binaries, const struct binary *candidate)
{
    LOCK_SCOPE(&binaries->lock);
    array_for_each(known, &binaries->all)
        if (is_same_file(*known, candidate)) {
            (*known)->reference_count++;
            return *known;
        }
    return nullptr;
}

struct binary *binary_cache_insert(struct binary_cache *binaries, struct binary *binary)
{
    LOCK_SCOPE(&binaries->lock);
    binary->reference_count = 1;
    array_push(&binaries->all, binary);
    return binary;
}

/* The vDSO is mapped as a whole file, so an offset in it is also an address. */
static void find_unused_vdso_range(struct binary *vdso)
{
    const GElf_Phdr *segment = elf_file_find_segment(&vdso->elf, PT_LOAD);
    GElf_Shdr section;
    if (!segment || !elf_file_find_section(&vdso->elf, ".altinstructions", &section))
        return;
    vdso->unused_vaddr = section.sh_addr;
    vdso->unused_end_vaddr = segment->p_vaddr + segment->p_memsz;
    if (elf_file_find_section(&vdso->elf, ".comment", &section) &&
        section.sh_offset == segment->p_offset + segment->p_memsz)
        vdso->unused_end_vaddr += section.sh_size;
}

/* Binaries keep at most a quarter of the descriptors, and none of the last ones. Beyond that, a
 * file is opened again for each read. Returns false if that is impossible and no descriptor can be
 * spared either. */
static bool limit_descriptor_use(struct binary_cache *binaries, struct binary *binary)
{
    int limit = getdtablesize();
    bool is_reserved = binary->fd >= limit - TRANSIENT_FD_COUNT;
    pthread_mutex_lock(&binaries->lock);
    bool is_over_budget = binaries->all.count >= (size_t)limit / 4;
    pthread_mutex_unlock(&binaries->lock);
    if ((is_reserved || is_over_budget) && elf_file_close_descriptor(&binary->elf))
        binary->fd = -1;
    if (binary->fd < 0 || !is_reserved)
        return true;
    limits_record_failure(EMFILE);
    return false;
}

/* An ELF file's fingerprint includes the build ID. It excludes the ELF header, whose section fields
 * differ in a copied image. A PE file's includes the checksum and the section table. */
static void read_fingerprint(struct binary *binary)
{
    const struct pe_file *pe = binary->elf.pe;
    size_t size = sizeof binary->head;
    binary->head_offset = pe ? pe->headers.image_base_end_offset : sizeof(Elf64_Ehdr);
    if (pe)
        size = MIN(size, pe->headers.section_table_end_offset - binary->head_offset);
    ssize_t read_size = pread(binary->elf.fd, binary->head, size, (off_t)binary->head_offset);
    binary->head_size = (size_t)MAX(read_size, 0);
}

struct binary *binary_cache_open(struct binary_cache *binaries, pid_t tid,
                                 const struct mapping *mapping, uid_t owner)
{
    int fd = mapping->inode ? open_mapped_file(tid, mapping, owner) : -1;
    bool is_copy = fd < 0;
    if (is_copy && (fd = copy_mapped_image(tid, mapping)) < 0)
        return nullptr;
    struct binary *binary = allocate(1, sizeof *binary);
    struct error error;
    if (!elf_file_init(&binary->elf, fd, ELF_C_READ, mapping->path, &error)) {
        free(binary);
        return nullptr;
    }
    read_fingerprint(binary);
    if (binary->elf.pe)
        binaries->has_opened_pe = true;
    binary->fd = fd;
    binary->jitdump_fd = -1;
    binary->inode = mapping->inode;
    binary->is_copy = is_copy;
    owner = infer_owner(owner, tid, fd);
    binary->recorded = (struct recorded_module){
        .row = {.kind = binary->elf.pe ? MODULE_PE : MODULE_ELF, .owner_uid = owner},
        .path = string_copy(mapping->path),
        .build_id = binary->elf.build_id};
    if (!*binary->elf.build_id && mapping->inode) {
        binary->recorded.row.file_size = binary->elf.file_size;
        binary->recorded.row.mtime_ns = binary->elf.mtime_ns;
    }
    struct binary *known = retain_existing(binaries, binary);
    if (known) {
        destroy_binary(binary);
        return known;
    }
    if (!mapping->inode)
        find_unused_vdso_range(binary);
    binary->checks_leaks = has_leak_checker(&binary->elf, mapping->path);
    set_code_range(binary);
    binary->recorded.is_program = is_program_file(&binary->elf);
    detect_interpreter(binary);
    if (!limit_descriptor_use(binaries, binary)) {
        destroy_binary(binary);
        return nullptr;
    }
    binary->table = unwind_table_create(&binary->elf);
    return binary_cache_insert(binaries, binary);
}

/* lld and mold give a segment an address that differs from its offset in the file. */
bool mapping_compute_segment_bias(const struct mapping *mapping, const GElf_Phdr *segment,
                                  uint64_t *bias)
{
    uint64_t end_offset = mapping->file_offset + (mapping->end - mapping->start);
    if (segment->p_type != PT_LOAD || segment->p_offset >= end_offset ||
        mapping->file_offset >= segment->p_offset + segment->p_filesz)
        return false;
    *bias = mapping->start - (segment->p_vaddr - segment->p_offset + mapping->file_offset);
    return true;
}

bool mapping_compute_bias(const struct elf_file *elf, const struct mapping *mapping, uint64_t *bias)
{
    bool found = false;
    array_for_each(segment, &elf->segments)
        /* Wine maps only page-aligned sections from the file. */
        if ((!found || segment->p_flags & PF_X) && !(elf->pe && segment->p_offset % PAGE_BYTES))
            found |= mapping_compute_segment_bias(mapping, segment, bias);
    return found;
}

void binary_cache_retain(struct binary_cache *binaries, struct binary *binary)
{
    LOCK_SCOPE(&binaries->lock);
    binary->reference_count++;
}

void binary_cache_release(struct binary_cache *binaries, struct binary *binary)
{
    LOCK_SCOPE(&binaries->lock);
    binary->reference_count--;
    binary->released_ns = get_monotonic_ns();
}

/* A binary without samples is not needed for symbolization, so it is evicted first. */
static int compare_by_retention_priority(const void *left, const void *right)
{
    const struct binary *a = *(struct binary *const *)left, *b = *(struct binary *const *)right;
    if (!a->reference_count != !b->reference_count)
        return COMPARE(b->reference_count, a->reference_count);
    if (!a->recorded.epoch != !b->recorded.epoch)
        return COMPARE(b->recorded.epoch, a->recorded.epoch);
    return COMPARE(b->released_ns, a->released_ns);
}

void binary_cache_trim(struct binary_cache *binaries, struct reclaimer *reclaimer)
{
    LOCK_SCOPE(&binaries->lock);
    size_t unused = 0;
    array_for_each(binary, &binaries->all)
        unused += !(*binary)->reference_count;
    if (unused > MAX_UNUSED_BINARIES)
        array_sort(&binaries->all, compare_by_retention_priority);
    for (; unused > MAX_UNUSED_BINARIES; unused--)
        reclaim_retire(reclaimer, destroy_binary, binaries->all.items[--binaries->all.count]);
}

void binary_cache_deinit(struct binary_cache *binaries)
{
    array_for_each(binary, &binaries->all)
        destroy_binary(*binary);
    array_deinit(&binaries->all);
}
