#include "common/elf/libdwarf_object.h"

#include "common/base/memory.h"

#include <elf.h>

pthread_mutex_t libdwarf_global_lock = PTHREAD_MUTEX_INITIALIZER;

/* As in ELF, libdwarf's section 0 is empty. */
static struct libdwarf_section get_section(const struct libdwarf_object *object, size_t index)
{
    return index ? object->sections[index - 1] : (struct libdwarf_section){};
}

static int describe_section(void *object, object_section_index index, object_section *description,
                            int *)
{
    struct libdwarf_section section = get_section(object, index);
    *description = (object_section){
        .OBJECT_SECTION_FIELD(name) = section.size ? section.name : "",
        .OBJECT_SECTION_FIELD(type) = section.size ? SHT_PROGBITS : SHT_NULL,
        .OBJECT_SECTION_FIELD(size) = section.size,
    };
    return DW_DLV_OK;
}

static int get_section_bytes(void *object, object_section_index index, Dwarf_Small **bytes, int *)
{
    *bytes = (Dwarf_Small *)get_section(object, index).bytes;
    return *bytes ? DW_DLV_OK : DW_DLV_NO_ENTRY;
}

static object_byte_order get_object_byte_order(void *object)
{
    return ((struct libdwarf_object *)object)->big_endian ? OBJECT_BIG_ENDIAN
                                                          : OBJECT_LITTLE_ENDIAN;
}

static Dwarf_Small get_address_size(void *object)
{
    return ((struct libdwarf_object *)object)->address_size;
}

static Dwarf_Unsigned get_object_section_count(void *)
{
    return MAX_OBJECT_SECTIONS + 1;
}

/* Adds one page for the headers of a real ELF file. */
[[maybe_unused]] static Dwarf_Unsigned get_file_size(void *object)
{
    return PAGE_BYTES + ((struct libdwarf_object *)object)->total_bytes;
}

static void handle_libdwarf_error(Dwarf_Error, Dwarf_Ptr is_corrupt)
{
    *(bool *)is_corrupt = true;
}

bool libdwarf_object_open(struct libdwarf_object *object, bool *is_corrupt)
{
    static const object_methods methods = {.OBJECT_METHOD(get_section_info) = describe_section,
                                           .OBJECT_METHOD(get_byte_order) = get_object_byte_order,
                                           .OBJECT_METHOD(get_length_size) = get_address_size,
                                           .OBJECT_METHOD(get_pointer_size) = get_address_size,
                                           .OBJECT_METHOD(get_section_count) =
                                               get_object_section_count,
                                           .OBJECT_METHOD(load_section) = get_section_bytes,
                                           OBJECT_FILE_SIZE_METHOD(get_file_size)};
    object->interface = (object_interface){object, &methods};
    Dwarf_Error error = nullptr;
    if (dwarf_object_init_b(&object->interface, handle_libdwarf_error, is_corrupt,
                            object->is_split ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE,
                            &object->debug, &error) != DW_DLV_OK)
        object->debug = nullptr;
    return object->debug;
}

void libdwarf_object_close(struct libdwarf_object *object)
{
    if (object->debug)
        dwarf_finish_object(object->debug);
    object->debug = nullptr;
}
