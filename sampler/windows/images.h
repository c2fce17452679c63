/* The executable images of one process, loaded on demand by address. */
#ifndef CSAMP_SAMPLER_WINDOWS_IMAGES_H
#define CSAMP_SAMPLER_WINDOWS_IMAGES_H

#include "common/pe/pe_mapping.h"
#include "common/pe/unwind_info.h"
#include "sampler/record/profile_builder.h"

struct image_page {
    uint64_t rva;
    uint8_t *bytes;
};

/* An executable, a DLL, or a region of generated code. */
struct image {
    uint64_t runtime_base, size;
    uint64_t link_base; /* equals runtime_base for generated code */
    uint64_t checked_ns;
    struct pe_headers headers;
    ARRAY(struct pe_function_entry) unwind_table;
    TABLE_KEYED_BEFORE(struct image_page, bytes) pages;
    struct recorded_module recorded;
};

struct images {
    HANDLE process;
    ARRAY(struct image *) loaded;
    ARRAY(struct image *) unloaded; /* a stack walk may still refer to them */
};

/* Returns nullptr if `runtime_addr` is not code. An image stays valid until it is unloaded and
 * images_free_unloaded runs. */
struct image *images_find_by_address(struct images *images, uint64_t runtime_addr, uint64_t now_ns);
/* Returns nullptr until the process has initialized. */
struct image *images_find_executable(struct images *images, uint64_t now_ns);

void images_free_unloaded(struct images *images);
void images_deinit(struct images *images);

/* Reads code or unwind data through a page cache. Returns the number of bytes read. */
size_t image_read_bytes(struct images *images, struct image *image, uint64_t runtime_addr,
                        void *bytes, size_t size);

[[nodiscard]] bool process_read_memory(HANDLE process, uint64_t runtime_addr, void *bytes,
                                       size_t size);
[[nodiscard]] bool process_query_region(HANDLE process, uint64_t runtime_addr,
                                        MEMORY_BASIC_INFORMATION *region);

#endif
