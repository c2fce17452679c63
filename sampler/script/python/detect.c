/* Finds CPython in a binary, and determines its version. */
#include "common/base/text.h"
#include "common/elf/image.h"
#include "sampler/script/python/code_cache.h"

constexpr uint64_t MAX_SECTION_BYTES = 64U << 20;
constexpr uint32_t RELEASE_CANDIDATE_LEVEL = 0xc0; /* in PY_VERSION_HEX; the ABI is then frozen */
constexpr uint32_t FINAL_LEVEL = 0xf0;

/* Link-time addresses, or 0. */
struct python_symbols {
    uint64_t runtime, version, get_version;
};

static struct python_symbols find_exported_symbols(const struct elf_file *elf)
{
    struct python_symbols found = {};
    GElf_Shdr header;
    Elf_Scn *section = elf_file_find_section(elf, ".dynsym", &header);
    Elf_Data *data =
        section && header.sh_size <= MAX_SECTION_BYTES ? elf_getdata(section, nullptr) : nullptr;
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf->elf, header.sh_link, symbol.st_name);
        if (!name || symbol.st_shndx == SHN_UNDEF)
            continue;
        if (strcmp(name, "_PyRuntime") == 0)
            found.runtime = symbol.st_value;
        else if (strcmp(name, "Py_Version") == 0)
            found.version = symbol.st_value;
        else if (strcmp(name, "Py_GetVersion") == 0)
            found.get_version = symbol.st_value;
    }
    return found;
}

/* Leaves `bytes` unchanged if the file does not have all of them. */
static void copy_from_image(struct image *image, uint64_t elf_vaddr, void *bytes, size_t size)
{
    struct byte_reader reader =
        elf_vaddr ? image_read(image, elf_vaddr, size) : (struct byte_reader){};
    if (reader_get_remaining(&reader) == size)
        memcpy(bytes, reader.next, size);
}

/* Derives PY_VERSION_HEX from sys.implementation.cache_tag, a string such as "cpython-311". Returns
 * 0 if there is none. */
static uint32_t find_version_in_strings(struct image *image)
{
    static const char prefix[] = "cpython-3";
    GElf_Shdr header;
    if (!elf_file_find_section(image->file, ".rodata", &header))
        return 0;
    struct byte_reader reader =
        image_read(image, header.sh_addr, MIN(header.sh_size, MAX_SECTION_BYTES));
    const uint8_t *next = reader.next, *end = reader.end;
    while (next != end && (next = memmem(next, (size_t)(end - next), prefix, strlen(prefix)))) {
        const uint8_t *digits = next += strlen(prefix);
        uint32_t minor_version = 0;
        while (next < end && next < digits + 2 && *next >= '0' && *next <= '9')
            minor_version = minor_version * 10 + (*next++ - '0');
        if (next > digits && next < end && !*next)
            return 3U << 24 | minor_version << 16 | FINAL_LEVEL;
    }
    return 0;
}

/* Sets the name and the layout. Returns the reason that it is unsupported, or nullptr. */
static const char *identify_version(struct python_interpreter *python, const struct elf_file *elf,
                                    uint64_t version_vaddr)
{
    CLEANUP(image_deinit) struct image image;
    image_init(&image, elf);
    uint64_t debug_words[PYTHON_DEBUG_WORD_COUNT] = {};
    copy_from_image(&image, python->runtime_vaddr, debug_words, sizeof debug_words);
    uint32_t version = python_get_published_version(debug_words);
    if (!version)
        copy_from_image(&image, version_vaddr, &version, sizeof version);
    if (!version)
        version = find_version_in_strings(&image);
    if (!version)
        return "its version is unknown";
    unsigned major_version = version >> 24, minor_version = version >> 16 & 0xff;
    snprintf(python->base.name, sizeof python->base.name, "CPython %u.%u", major_version,
             minor_version);
    static_assert(PYTHON_MIN_MINOR_VERSION == 11 && PYTHON_MAX_MINOR_VERSION == 15);
    if (major_version != 3 || minor_version < PYTHON_MIN_MINOR_VERSION ||
        minor_version > PYTHON_MAX_MINOR_VERSION)
        return "csamp reads the frames of CPython 3.11 to 3.15";
    if ((version & 0xff) < RELEASE_CANDIDATE_LEVEL)
        return "it is an alpha or beta release";
    if (elf->header.e_ident[EI_CLASS] != ELFCLASS64)
        return "it is a 32-bit build";
    if (!python->runtime_vaddr || !python_layout_init(&python->layout, minor_version, debug_words))
        return "the layout of its structs is unknown";
    return nullptr;
}

/* The section .PyRuntime survives stripping and static linking. Old versions lack it, and so does
 * an image that was copied from memory. */
static struct interpreter *detect_python(const struct elf_file *elf, const char *path)
{
    const char *name = path_get_basename(path);
    bool has_python_name = text_starts_with(name, "python") || text_starts_with(name, "libpython");
    GElf_Shdr section;
    bool has_section = elf_file_find_section(elf, ".PyRuntime", &section);
    if (!has_section && !has_python_name)
        return nullptr;
    struct python_symbols symbols = find_exported_symbols(elf);
    if (!has_section && !symbols.get_version)
        return nullptr;
    struct python_interpreter *python = allocate(1, sizeof *python);
    python->base = (struct interpreter){.runtime = &python_runtime,
                                        .name = "CPython",
                                        .is_embedded = !has_python_name,
                                        .calls_jit_shim = true};
    python->runtime_vaddr = has_section && !symbols.runtime ? section.sh_addr : symbols.runtime;
    python->base.unsupported_reason = identify_version(python, elf, symbols.version);
    return &python->base;
}

static void destroy_python(struct interpreter *interpreter)
{
    free(interpreter);
}

const struct script_runtime python_runtime = {.detect = detect_python,
                                              .destroy = destroy_python,
                                              .read_stack = python_read_stack,
                                              .destroy_cache = code_cache_destroy,
                                              .verify_stack = code_cache_verify,
                                              .has_anchors = true};
