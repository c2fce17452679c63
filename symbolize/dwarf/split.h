/* Split DWARF: a skeleton unit in the binary, whose DIEs are in a .dwo or .dwp file. */
#ifndef CSAMP_SYMBOLIZE_DWARF_SPLIT_H
#define CSAMP_SYMBOLIZE_DWARF_SPLIT_H

#include "symbolize/dwarf/unit_reader.h"
#include "symbolize/locate/module_files.h"

#include <pthread.h>

/* The module's .dwp file, searched for at the first skeleton unit. Shared between threads. */
struct split_package {
    const struct module_files *files;
    pthread_mutex_t lock;
    bool was_searched;
    struct elf_file elf;
    struct dwarf_file dwarf;
    struct section index;
};

/* Zero-initialize it before split_unit_open. */
struct split_unit {
    struct elf_file elf; /* zeroed if the unit is in the package */
    struct dwarf_file dwarf;
    struct unit_reader *skeleton, *reader;
    uint64_t id;
};

/* Returns the name of the unit's .dwo file, or nullptr if the unit is not a skeleton. */
const char *split_get_file_name(const struct unit_reader *reader);

/* Sets split->reader. Returns false if no file contains a unit with the ID of `skeleton`. */
[[nodiscard]] bool split_unit_open(struct split_unit *split, struct split_package *package,
                                   struct unit_reader *skeleton);

/* If the unit is open, also clears the skeleton's reader set. */
void split_unit_deinit(struct split_unit *split);

#endif
