/* A libdwarf instance that reads sections from memory, and opens no file itself. */
#ifndef CSAMP_COMMON_ELF_LIBDWARF_OBJECT_H
#define CSAMP_COMMON_ELF_LIBDWARF_OBJECT_H

#include "common/elf/libdwarf_api.h"

#include <pthread.h>
#include <stdint.h>

constexpr size_t MAX_OBJECT_SECTIONS = 7;

/* Serializes the libdwarf calls that use static variables, across all instances. */
extern pthread_mutex_t libdwarf_global_lock;

struct libdwarf_section {
    const char *name;
    const uint8_t *bytes;
    uint64_t size; /* 0 if there is no such section */
};

/* Not thread-safe. Its address must not change while it is open. */
struct libdwarf_object {
    struct libdwarf_section sections[MAX_OBJECT_SECTIONS];
    uint64_t total_bytes; /* libdwarf's upper bound for sizes and offsets */
    bool big_endian, is_split;
    uint8_t address_size;
    /* Set by libdwarf_object_open: */
    Dwarf_Debug debug;
    object_interface interface;
};

/* The caller must hold libdwarf_global_lock. An error in a later libdwarf call that has no
 * Dwarf_Error argument sets `*is_corrupt`. */
[[nodiscard]] bool libdwarf_object_open(struct libdwarf_object *object, bool *is_corrupt);
/* Does nothing if `object` is not open. */
void libdwarf_object_close(struct libdwarf_object *object);

#endif
