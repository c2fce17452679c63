#include "sampler/windows/images.h"

#include "common/os/os.h"

#include <psapi.h>

/* There is no unload notification, so an image in use is revalidated at this interval. */
constexpr uint64_t REVALIDATE_INTERVAL_NS = 20 * NS_PER_MS;
constexpr uint32_t MAX_UNWIND_TABLE_BYTES = 256U << 20;
#define EXECUTABLE_PAGES                                                                           \
    (PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY)

static void *make_remote_pointer(uint64_t runtime_addr)
{
    return (void *)runtime_addr; // NOLINT(*-int-to-ptr)
}

bool process_read_memory(HANDLE process, uint64_t runtime_addr, void *bytes, size_t size)
{
    return ReadProcessMemory(process, make_remote_pointer(runtime_addr), bytes, size, nullptr);
}

bool process_query_region(HANDLE process, uint64_t runtime_addr, MEMORY_BASIC_INFORMATION *region)
{
    return VirtualQueryEx(process, make_remote_pointer(runtime_addr), region, sizeof *region) &&
           region->State == MEM_COMMIT;
}

static bool read_headers(HANDLE process, uint64_t runtime_base, struct pe_headers *headers)
{
    uint8_t page[PE_HEADER_BYTES];
    struct byte_reader reader = reader_from_bytes(page, sizeof page);
    return process_read_memory(process, runtime_base, page, sizeof page) &&
           pe_parse_headers(&reader, headers);
}

/* The loader overwrites ImageBase in memory, so read it from the file. Close the file at once,
 * since the target may replace it. */
static void read_image_identity(struct image *image, const char *path)
{
    CLEANUP(pe_file_unmap) struct pe_file file;
    struct error ignored;
    bool same =
        pe_file_map(&file, path, &ignored) && pe_is_same_build(&file.headers, &image->headers);
    image->link_base = (same ? &file.headers : &image->headers)->image_base;
    image->recorded = (struct recorded_module){.row.kind = MODULE_PE,
                                               .path = string_copy(path),
                                               .build_id = string_copy(same ? file.build_id : "")};
}

static void read_unwind_table(HANDLE process, struct image *image)
{
    struct pe_range table = image->headers.directories[PE_DIRECTORY_EXCEPTION];
    size_t count = MIN(table.size, MAX_UNWIND_TABLE_BYTES) / sizeof(struct pe_function_entry);
    array_extend_to(&image->unwind_table, count);
    if (!process_read_memory(process, image->runtime_base + table.rva, image->unwind_table.items,
                             count * sizeof(struct pe_function_entry)))
        image->unwind_table.count = 0;
}

static bool load_module(HANDLE process, void *base, struct image *image)
{
    AUTO_FREE wchar_t *wide_path = allocate(MAX_PATH_UNITS, sizeof *wide_path);
    image->runtime_base = (uint64_t)base;
    if (!read_headers(process, image->runtime_base, &image->headers) ||
        !GetModuleFileNameExW(process, base, wide_path, MAX_PATH_UNITS - 1))
        return false;
    AUTO_FREE char *path = convert_to_utf8(wide_path);
    image->size = image->headers.image_size;
    read_image_identity(image, path);
    read_unwind_table(process, image);
    return true;
}

static struct image *load_image(HANDLE process, uint64_t runtime_addr)
{
    MEMORY_BASIC_INFORMATION region;
    struct image image = {};
    if (!process_query_region(process, runtime_addr, &region))
        return nullptr;
    if (region.Type == MEM_IMAGE) {
        if (!load_module(process, region.AllocationBase, &image))
            return nullptr;
    } else if (region.Protect & EXECUTABLE_PAGES) {
        image.runtime_base = image.link_base = (uint64_t)region.BaseAddress;
        image.size = region.RegionSize;
        image.recorded =
            (struct recorded_module){.row = {.kind = MODULE_JIT, .jit_pid = GetProcessId(process)},
                                     .path = string_copy("[generated code]"),
                                     .build_id = string_copy("")};
    } else {
        return nullptr;
    }
    return memcpy(allocate(1, sizeof image), &image, sizeof image);
}

static bool is_image_loaded(HANDLE process, struct image *image, uint64_t now_ns)
{
    struct pe_headers headers;
    if (now_ns - image->checked_ns < REVALIDATE_INTERVAL_NS)
        return true;
    image->checked_ns = now_ns;
    /* Generated code has no headers to compare, so it is always reloaded. */
    return image->recorded.row.kind == MODULE_PE &&
           (read_headers(process, image->runtime_base, &headers)
                ? pe_is_same_build(&headers, &image->headers)
                : WaitForSingleObject(process, 0) == WAIT_OBJECT_0);
}

static bool contains_address(const struct image *image, uint64_t runtime_addr)
{
    return runtime_addr - image->runtime_base < image->size;
}

struct image *images_find_by_address(struct images *images, uint64_t runtime_addr, uint64_t now_ns)
{
    for (size_t i = images->loaded.count; i-- > 0;) {
        struct image *image = images->loaded.items[i];
        if (!contains_address(image, runtime_addr))
            continue;
        if (is_image_loaded(images->process, image, now_ns))
            return image;
        array_push(&images->unloaded, image);
        array_remove(&images->loaded, i);
    }
    struct image *image = load_image(images->process, runtime_addr);
    if (!image)
        return nullptr;
    image->checked_ns = now_ns;
    if (!contains_address(image, runtime_addr)) {
        array_push(&images->unloaded, image);
        return nullptr;
    }
    array_push(&images->loaded, image);
    return image;
}

struct image *images_find_executable(struct images *images, uint64_t now_ns)
{
    HMODULE first;
    DWORD needed = 0;
    bool listed = EnumProcessModules(images->process, &first, sizeof first, &needed) && needed;
    return listed ? images_find_by_address(images, (uint64_t)first, now_ns) : nullptr;
}

size_t image_read_bytes(struct images *images, struct image *image, uint64_t runtime_addr,
                        void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && contains_address(image, runtime_addr + done)) {
        uint64_t rva = runtime_addr + done - image->runtime_base, page_offset = rva % PAGE_BYTES;
        struct image_page *page =
            table_intern_row(&image->pages, &(struct image_page){rva - page_offset, nullptr});
        if (!page->bytes) {
            AUTO_FREE uint8_t *copy = allocate(PAGE_BYTES, 1);
            if (!process_read_memory(images->process, image->runtime_base + page->rva, copy,
                                     PAGE_BYTES))
                break;
            page->bytes = copy;
            copy = nullptr;
        }
        size_t count = MIN(size - done, PAGE_BYTES - page_offset);
        memcpy((uint8_t *)bytes + done, page->bytes + page_offset, count);
        done += count;
    }
    return done;
}

static void image_destroy(struct image *image)
{
    array_for_each(page, &image->pages)
        free(page->bytes);
    table_deinit(&image->pages);
    array_deinit(&image->unwind_table);
    free((char *)image->recorded.path);
    free((char *)image->recorded.build_id);
    free(image);
}

void images_free_unloaded(struct images *images)
{
    array_for_each(image, &images->unloaded)
        image_destroy(*image);
    array_deinit(&images->unloaded);
}

void images_deinit(struct images *images)
{
    images_free_unloaded(images);
    array_for_each(image, &images->loaded)
        image_destroy(*image);
    array_deinit(&images->loaded);
}
