#include "common/elf/elf_file.h"

#include "common/base/text.h"
#include "common/os/os.h"

#include <fcntl.h>
#include <unistd.h>

/* A sparse file can declare any size at no disk cost, and libelf would read all of it. */
constexpr size_t MAX_NOTE_BYTES = 1U << 20;
constexpr size_t MAX_NOTE_SEGMENTS = 16;
constexpr size_t MAX_SECTION_NAME_BYTES = 16U << 20;

/* Rejects extended section and segment numbering, which allows 2^32 of each and which only
 * relocatable object files need. */
static bool has_standard_numbering(int fd)
{
    union {
        Elf32_Ehdr elf32;
        Elf64_Ehdr elf64;
    } header = {};
    if (pread(fd, &header, sizeof header, 0) <= 0)
        return false;
    if (memcmp(header.elf64.e_ident, ELFMAG, SELFMAG) != 0)
        return true;
    if (header.elf64.e_ident[EI_CLASS] == ELFCLASS32)
        return header.elf32.e_phnum != PN_XNUM && (header.elf32.e_shnum || !header.elf32.e_shoff);
    return header.elf64.e_phnum != PN_XNUM && (header.elf64.e_shnum || !header.elf64.e_shoff);
}

static void find_build_id(struct elf_file *file, uint64_t file_offset, uint64_t size,
                          uint64_t alignment)
{
    if (*file->build_id || size > MAX_NOTE_BYTES)
        return;
    Elf_Data *notes = elf_getdata_rawchunk(file->elf, (int64_t)file_offset, size,
                                           alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t next = 0, name_offset, id_offset;
    while (notes && (next = gelf_getnote(notes, next, &note, &name_offset, &id_offset))) {
        const uint8_t *bytes = notes->d_buf;
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof "GNU" ||
            memcmp(bytes + name_offset, "GNU", sizeof "GNU") != 0 ||
            note.n_descsz > MAX_BUILD_ID_BYTES)
            continue;
        format_hex(file->build_id, bytes + id_offset, note.n_descsz);
        return;
    }
}

static size_t read_descriptor(void *fd, void *buffer, size_t size, uint64_t file_offset)
{
    ssize_t read_size = pread(*(const int *)fd, buffer, size, (off_t)file_offset);
    return (size_t)MAX(read_size, 0);
}

static bool read_pe_headers(struct elf_file *file, Elf_Cmd access)
{
    struct pe_file pe = {};
    if (!pe_file_parse(&pe, read_descriptor, &file->fd))
        return false;
    size_t size = 0;
    pe.bytes = access == ELF_C_READ_MMAP ? (const uint8_t *)elf_rawfile(file->elf, &size) : nullptr;
    pe.size = size;
    file->pe = memcpy(allocate(1, sizeof pe), &pe, sizeof pe);
    file->header = (GElf_Ehdr){.e_ident = {[EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB},
                               .e_type = pe.headers.is_library ? ET_DYN : ET_EXEC,
                               .e_machine = EM_X86_64};
    memcpy(file->build_id, pe.build_id, sizeof pe.build_id);
    array_push(&file->segments, (GElf_Phdr){.p_type = PT_LOAD,
                                            .p_vaddr = pe.headers.image_base,
                                            .p_filesz = pe.headers.section_table_end_offset,
                                            .p_memsz = pe.headers.section_table_end_offset});
    array_for_each(section, &pe.sections)
        array_push(&file->segments,
                   (GElf_Phdr){.p_type = PT_LOAD,
                               .p_flags = section->flags & PE_SECTION_EXECUTABLE ? PF_X : 0,
                               .p_offset = section->file_offset,
                               .p_vaddr = pe.headers.image_base + section->rva,
                               .p_filesz = section->file_size,
                               .p_memsz = section->memory_size});
    return true;
}

/* Sets `*segment_count` to the number of segments that libelf has. */
static bool read_headers(struct elf_file *file, Elf_Cmd access, size_t *segment_count)
{
    *segment_count = 0;
    if (elf_kind(file->elf) == ELF_K_NONE)
        return read_pe_headers(file, access);
    return gelf_getehdr(file->elf, &file->header) && elf_getphdrnum(file->elf, segment_count) == 0;
}

[[gnu::constructor]] static void init_libelf(void)
{
    elf_version(EV_CURRENT);
}

bool elf_file_init(struct elf_file *file, int fd, Elf_Cmd access, const char *name,
                   struct error *error)
{
    struct stat status;
    size_t segment_count, note_count = 0;
    *file = (struct elf_file){
        .fd = fd, .elf = has_standard_numbering(fd) ? elf_begin(fd, access, nullptr) : nullptr};
    if (!file->elf || fstat(fd, &status) != 0 || !read_headers(file, access, &segment_count)) {
        elf_end(file->elf);
        close(fd);
        *file = (struct elf_file){};
        return fail(error, "%s is not an ELF file, or is corrupt", name);
    }
    file->file_size = (uint64_t)status.st_size;
    file->mtime_ns = timespec_to_ns(status.st_mtim);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    GElf_Phdr segment;
    for (size_t i = 0; i < segment_count && gelf_getphdr(file->elf, (int)i, &segment); i++) {
        array_push(&file->segments, segment);
        if (segment.p_type == PT_NOTE && note_count++ < MAX_NOTE_SEGMENTS)
            find_build_id(file, segment.p_offset, segment.p_filesz, segment.p_align);
    }
    /* A debug file may have no segments, or segments with stale offsets. */
    GElf_Shdr section;
    if (!*file->build_id && elf_file_find_section(file, ".note.gnu.build-id", &section))
        find_build_id(file, section.sh_offset, section.sh_size, section.sh_addralign);
    return true;
}

void elf_file_deinit(struct elf_file *file)
{
    if (file->elf) {
        elf_end(file->elf);
        if (!file->reopen_path)
            close(file->fd);
    }
    if (file->pe)
        pe_file_deinit(file->pe);
    free(file->pe);
    free(file->reopen_path);
    free(file->segments.items);
    *file = (struct elf_file){};
}

static bool has_same_identity(const struct elf_file *file, const struct stat *status)
{
    return status->st_dev == file->device && status->st_ino == file->inode &&
           timespec_to_ns(status->st_mtim) == file->mtime_ns;
}

static char *format_descriptor_path(int fd)
{
    return string_format("/proc/self/fd/%d", fd);
}

bool elf_file_close_descriptor(struct elf_file *file)
{
    AUTO_FREE char *link = format_descriptor_path(file->fd);
    AUTO_FREE char *path = realpath(link, nullptr);
    struct stat status;
    if (!path || stat(path, &status) != 0 || !has_same_identity(file, &status))
        return false;
    elf_cntl(file->elf, ELF_C_FDDONE);
    close(file->fd);
    file->fd = -1;
    file->reopen_path = string_copy(path);
    return true;
}

int elf_file_acquire_descriptor(const struct elf_file *file)
{
    if (!file->reopen_path)
        return file->fd;
    /* O_PATH has no side effect if the path now leads to a device or a FIFO. */
    int path_fd = open(file->reopen_path, O_PATH | O_CLOEXEC);
    if (path_fd < 0)
        return -1;
    AUTO_FREE char *link = format_descriptor_path(path_fd);
    struct stat status;
    int fd = fstat(path_fd, &status) == 0 && has_same_identity(file, &status)
                 ? open(link, O_RDONLY | O_CLOEXEC)
                 : -1;
    close(path_fd);
    return fd;
}

void elf_file_release_descriptor(const struct elf_file *file, int fd)
{
    if (file->reopen_path && fd >= 0)
        close(fd);
}

bool elf_file_read(const struct elf_file *file, void *bytes, size_t size, uint64_t file_offset)
{
    int fd = elf_file_acquire_descriptor(file);
    bool is_read = fd >= 0 && pread(fd, bytes, size, (off_t)file_offset) == (ssize_t)size;
    elf_file_release_descriptor(file, fd);
    return is_read;
}

bool elf_file_get_status(const struct elf_file *file, struct stat *status)
{
    if (file->reopen_path)
        return stat(file->reopen_path, status) == 0 && has_same_identity(file, status);
    return fstat(file->fd, status) == 0;
}

const GElf_Phdr *elf_file_find_segment(const struct elf_file *file, uint32_t type)
{
    array_for_each(segment, &file->segments)
        if (segment->p_type == type)
            return segment;
    return nullptr;
}

Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t name_section_index;
    if (file->pe || elf_getshdrstrndx(file->elf, &name_section_index) != 0 ||
        !gelf_getshdr(elf_getscn(file->elf, name_section_index), header) ||
        header->sh_size > MAX_SECTION_NAME_BYTES || header->sh_flags & SHF_COMPRESSED)
        return nullptr;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(file->elf, section));) {
        const char *found = gelf_getshdr(section, header)
                                ? elf_strptr(file->elf, name_section_index, header->sh_name)
                                : nullptr;
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return nullptr;
}
