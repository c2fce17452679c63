#include "common/pe/pe_mapping.h"

bool pe_file_map(struct pe_file *file, const char *path, struct error *error)
{
    *file = (struct pe_file){};
    AUTO_CLOSE HANDLE handle = open_handle(path, GENERIC_READ, OPEN_EXISTING);
    if (!handle)
        return fail(error, "cannot open %s: %s; pass its directory as --debug-dir", path,
                    get_last_error_text());
    AUTO_CLOSE HANDLE mapping = CreateFileMappingW(handle, nullptr, PAGE_READONLY, 0, 0, nullptr);
    const void *bytes = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : nullptr;
    LARGE_INTEGER size;
    return pe_file_init(file, bytes,
                        bytes && GetFileSizeEx(handle, &size) ? (uint64_t)size.QuadPart : 0) ||
           fail(error, "%s is not an x64 Windows program or DLL; pass the binary that was sampled",
                path);
}

void pe_file_unmap(struct pe_file *file)
{
    if (file->bytes)
        UnmapViewOfFile(file->bytes);
    pe_file_deinit(file);
}
