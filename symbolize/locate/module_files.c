#include "symbolize/locate/module_files.h"

#include "common/base/text.h"
#include "common/os/user_files.h"
#include "symbolize/locate/debuginfod.h"
#include "symbolize/locate/opened_files.h"
#include "symbolize/locate/sections.h"

#include <libdeflate.h>
#include <sys/auxv.h>
#include <unistd.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* A search that stops at the first accepted file. */
struct search {
    const struct module_files *files;
    file_acceptor *accept;
    void *context;
    bool found;
    char *path;     /* of the accepted file */
    char *rejected; /* path of the first rejected file */
};

static void search_deinit(struct search *search)
{
    free(search->path);
    free(search->rejected);
}

static void check_candidate_fd(struct search *search, int fd, const char *path)
{
    struct elf_file file;
    struct error ignored;
    if (fd < 0)
        return;
    search->found = elf_file_init(&file, fd, ELF_C_READ_MMAP, path, &ignored) &&
                    search->accept(search->context, &file);
    if (search->found) {
        search->path = string_copy(path);
        return;
    }
    elf_file_deinit(&file);
    if (!search->rejected)
        search->rejected = string_copy(path);
}

/* Both functions take ownership of `path`. The first opens it as the current user, for paths that
 * this user chose; the second opens it as the target's user. */
static void open_candidate_as_self(struct search *search, char *path)
{
    if (!search->found)
        check_candidate_fd(search, open_as_user(0, path, 0), path);
    free(path);
}

static void open_candidate_as_target(struct search *search, char *path)
{
    uid_t owner = search->files->query->module.owner_uid;
    if (!search->found)
        check_candidate_fd(search, open_as_user(owner, path, 0), path);
    free(path);
}

static char *make_sibling_path(const char *base_path, const char *name)
{
    int length = *name == '/' ? 0 : (int)(path_get_basename(base_path) - base_path);
    return string_format("%.*s%s", length, base_path, name);
}

static void search_debug_dirs(struct search *search, const char *name, const char *suffix)
{
    array_for_each(directory, &search->files->query->options->debug_dirs)
        open_candidate_as_self(
            search, string_format("%s/%s%s", *directory, path_get_basename(name), suffix));
}

static bool is_build_id(const char *text)
{
    return strlen(text) > 2 && !text[strspn(text, "0123456789abcdef")];
}

static void search_build_id_dirs(struct search *search, const char *build_id, const char *suffix)
{
    if (!is_build_id(build_id))
        return;
    AUTO_FREE char *name = string_format(".build-id/%.2s/%s%s", build_id, build_id + 2, suffix);
    array_for_each(directory, &search->files->query->options->debug_dirs)
        open_candidate_as_self(search, string_format("%s/%s", *directory, name));
    open_candidate_as_self(search, string_format(SYSTEM_DEBUG_DIR "/%s", name));
}

static void search_debuginfod(struct search *search, const char *build_id)
{
    if (search->found || !is_build_id(build_id))
        return;
    const struct module_files *files = search->files;
    AUTO_FREE char *path = nullptr;
    int fd = debuginfod_fetch_file(build_id, path_get_basename(files->path),
                                   files->query->options->quiet, &path);
    check_candidate_fd(search, fd, path);
}

/* All processes with the same word size have the same vDSO. It ends with its section headers. */
static void open_own_vdso(struct search *search)
{
    const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(*-int-to-ptr)
    if (!search->found && image && image->e_ident[EI_CLASS] == ELFCLASS64)
        check_candidate_fd(
            search, create_memory_file(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)),
            VDSO_PATH);
}

static bool has_dwarf(const struct elf_file *file)
{
    return elf_has_section(file, ".debug_info");
}

static bool accept_binary(void *context, struct elf_file *file)
{
    struct module_files *files = context;
    if (file->header.e_type == ET_REL ||
        !module_query_matches_build(files->query, file->build_id, file->file_size, file->mtime_ns))
        return false;
    files->binary = *file;
    return true;
}

static void find_binary(struct module_files *files, struct search *search)
{
    const struct module_query *query = files->query;
    if (query->options->executable)
        open_candidate_as_self(search, string_copy(query->options->executable));
    files->matched_executable = search->found;
    if (is_build_check_skipped(query))
        return;
    free(search->rejected);
    search->rejected = nullptr;
    size_t position = 0;
    for (int fd; !search->found && (fd = dup_next_opened_file(query, &position)) >= 0;)
        check_candidate_fd(search, fd, query->path);
    if (strcmp(query->path, VDSO_PATH) == 0)
        open_own_vdso(search);
    else
        open_candidate_as_target(search, string_copy(query->path));
    search_debug_dirs(search, query->path, "");
    search_build_id_dirs(search, query->build_id, "");
}

struct debug_file_request {
    const char *build_id;
    uint32_t checksum; /* from .gnu_debuglink, for a binary with no build ID */
    struct elf_file *found;
};

static uint32_t compute_checksum(const struct elf_file *file)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(file->elf, &size);
    return libdeflate_crc32(0, bytes, size);
}

static bool accept_debug_file(void *context, struct elf_file *file)
{
    struct debug_file_request *request = context;
    /* objcopy changes the size and checksum of a PE file, which may be part of its build ID. */
    bool has_same_id = *request->build_id && strcmp(file->build_id, request->build_id) == 0;
    if (!has_same_id &&
        ((*request->build_id && !file->pe) || compute_checksum(file) != request->checksum))
        return false;
    if (!has_dwarf(file) && !elf_has_section(file, ".symtab") &&
        !(file->pe && file->pe->headers.symbol_count))
        return false;
    *request->found = *file;
    return true;
}

static void search_debug_link(struct search *search, struct debug_file_request *request)
{
    const struct module_files *files = search->files;
    struct byte_reader link = elf_get_section_bytes(&files->binary, ".gnu_debuglink");
    const char *name = reader_read_string(&link);
    reader_read_bytes(&link, 3 - strlen(name) % 4);
    request->checksum = (uint32_t)reader_read_uint(&link, 4);
    if (files->binary.header.e_ident[EI_DATA] == ELFDATA2MSB)
        request->checksum = __builtin_bswap32(request->checksum);
    if (link.failed)
        return;
    AUTO_FREE char *sibling_path = make_sibling_path(files->path, name);
    AUTO_FREE char *hidden_name = string_format(".debug/%s", name);
    if (strcmp(sibling_path, files->path) != 0)
        open_candidate_as_target(search, string_copy(sibling_path));
    open_candidate_as_target(search, make_sibling_path(files->path, hidden_name));
    search_debug_dirs(search, name, "");
    array_for_each(directory, &files->query->options->debug_dirs)
        open_candidate_as_target(search, string_format("%s/%s", *directory, sibling_path));
    open_candidate_as_target(search, string_format(SYSTEM_DEBUG_DIR "%s", sibling_path));
}

static void find_debug_file(struct module_files *files)
{
    const char *build_id = files->binary.elf ? files->binary.build_id : files->query->build_id;
    struct debug_file_request request = {.build_id = build_id, .found = &files->debug};
    CLEANUP(search_deinit) struct search search = {files, accept_debug_file, &request, 0, 0, 0};
    search_build_id_dirs(&search, build_id, ".debug");
    search_debug_link(&search, &request);
    /* The paths above must hold this build's debug file, so a mismatch is reported. The paths below
     * are heuristic. */
    AUTO_FREE char *rejected = search.rejected;
    search.rejected = nullptr;
    search_debug_dirs(&search, files->path, ".debug");
    if (*build_id)
        search_debug_dirs(&search, files->path, "");
    if (files->query->module.kind != MODULE_PE)
        search_debuginfod(&search, build_id);
    if (search.found)
        files->debug_path = string_copy(search.path);
    else if (rejected && files->binary.elf)
        log_message("ignoring %s: it is corrupt or is not from this build of %s; replace it",
                    rejected, files->path);
    else if (search.rejected && !*build_id && files->binary.elf)
        log_message("ignoring %s: %s has no build ID or debug link to match it by; link it with "
                    "-Wl,--build-id",
                    search.rejected, files->path);
}

static bool set_missing_binary_error(const struct module_query *query, const struct search *search,
                                     struct error *error)
{
    if (is_build_check_skipped(query))
        return fail(
            error,
            "%s is not an ELF file, is not linked, or is corrupt; pass the binary that was sampled",
            query->options->executable);
    const char *reason =
        search->rejected ? "it has changed since the recording" : "it is missing or unreadable";
    if (query->needs_code)
        return fail(error,
                    "cannot disassemble %s: %s; pass the sampled build%s%s with -e, or its "
                    "directory with --debug-dir",
                    query->path, reason, *query->build_id ? " " : "", query->build_id);
    return fail(error,
                "no names for %s: %s; put the sampled build in a directory and pass it "
                "as --debug-dir",
                query->path, reason);
}

bool module_files_find(struct module_files *files, const struct module_query *query,
                       struct error *error)
{
    *files = (struct module_files){.query = query};
    CLEANUP(search_deinit) struct search search = {files, accept_binary, files, 0, 0, 0};
    find_binary(files, &search);
    if (!search.found)
        set_missing_binary_error(query, &search, error);
    if (!search.found && query->needs_code)
        return false;
    files->path = files->matched_executable ? realpath(search.path, nullptr) : nullptr;
    if (!files->path)
        files->path = string_copy(search.found ? search.path : query->path);
    if (!has_dwarf(&files->binary))
        find_debug_file(files);
    return files->binary.elf || files->debug.elf;
}

const struct elf_file *module_files_get_dwarf(const struct module_files *files)
{
    return has_dwarf(&files->binary)  ? &files->binary
           : has_dwarf(&files->debug) ? &files->debug
                                      : nullptr;
}

struct supplement_request {
    char id[2 * MAX_BUILD_ID_BYTES + 1];
    struct elf_file *found;
};

/* Reads .gnu_debugaltlink or DWARF 5's .debug_sup. Returns the path and writes the hexadecimal ID
 * to `id`. */
static const char *read_supplement_link(const struct elf_file *file, char *id)
{
    struct byte_reader link = elf_get_section_bytes(file, ".gnu_debugaltlink");
    bool standard = !reader_get_remaining(&link);
    if (standard) {
        link = elf_get_section_bytes(file, ".debug_sup");
        reader_read_bytes(&link, 3); /* version and is_supplementary */
    }
    const char *path = reader_read_string(&link);
    if (standard)
        reader_read_uleb128(&link); /* ID length */
    format_hex(id, link.next, MIN(reader_get_remaining(&link), MAX_BUILD_ID_BYTES));
    return path;
}

static bool accept_supplement(void *context, struct elf_file *file)
{
    struct supplement_request *request = context;
    char id[sizeof request->id];
    bool is_supplement = !*read_supplement_link(file, id);
    if (!is_supplement || strcmp(*id ? id : file->build_id, request->id) != 0)
        return false;
    *request->found = *file;
    return true;
}

bool module_files_find_supplement(const struct module_files *files, struct elf_file *supplement)
{
    struct supplement_request request = {.found = supplement};
    const char *name = read_supplement_link(module_files_get_dwarf(files), request.id);
    if (!*name)
        return true;
    CLEANUP(search_deinit) struct search search = {files, accept_supplement, &request, 0, 0, 0};
    /* A relative name is resolved from the real path, because a build-ID path is often a symbolic
     * link. */
    const char *linking_path = files->debug_path ? files->debug_path : files->path;
    AUTO_FREE char *real_path = realpath(linking_path, nullptr);
    open_candidate_as_target(&search,
                             make_sibling_path(real_path ? real_path : linking_path, name));
    search_build_id_dirs(&search, request.id, ".debug");
    search_debug_dirs(&search, name, "");
    if (text_starts_with(name, SYSTEM_DEBUG_DIR "/"))
        array_for_each(directory, &files->query->options->debug_dirs)
            open_candidate_as_target(
                &search, string_format("%s%s", *directory, name + strlen(SYSTEM_DEBUG_DIR)));
    search_debuginfod(&search, request.id);
    return search.found;
}

bool module_files_find_dwo(const struct module_files *files, const char *compile_directory,
                           const char *dwo_name, file_acceptor *accept, void *context)
{
    CLEANUP(search_deinit) struct search search = {files, accept, context, 0, 0, 0};
    AUTO_FREE char *in_directory = string_format("%s/", compile_directory);
    open_candidate_as_target(&search, make_sibling_path(in_directory, dwo_name));
    open_candidate_as_target(&search, make_sibling_path(files->path, dwo_name));
    open_candidate_as_target(&search, make_sibling_path(files->path, path_get_basename(dwo_name)));
    search_debug_dirs(&search, dwo_name, "");
    array_for_each(directory, &files->query->options->debug_dirs)
        open_candidate_as_target(&search, string_format("%s/%s", *directory, dwo_name));
    return search.found;
}

bool module_files_find_dwp(const struct module_files *files, file_acceptor *accept, void *context)
{
    CLEANUP(search_deinit) struct search search = {files, accept, context, 0, 0, 0};
    open_candidate_as_target(&search, string_format("%s.dwp", files->path));
    if (files->debug_path)
        open_candidate_as_target(&search, string_format("%s.dwp", files->debug_path));
    search_debug_dirs(&search, files->path, ".dwp");
    return search.found;
}
