/* Finds the frame description entry (FDE) of a function, in .eh_frame or .debug_frame. */
#ifndef CSAMP_COMMON_ELF_FDE_H
#define CSAMP_COMMON_ELF_FDE_H

#include "common/elf/image.h"

struct fde {
    uint64_t start, end; /* link-time addresses */
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    struct byte_reader common_program, program; /* CIE and FDE instructions, owned by the index */
    bool is_signal_frame, in_debug_frame;
};

struct fde_position {
    uint64_t function_start;
    uint64_t address; /* a link-time address in .eh_frame; an offset in .debug_frame */
};

typedef ARRAY(struct fde_position) fde_positions;

struct fde_index {
    struct image *image;
    unsigned word_bytes;
    /* The sorted table in .eh_frame_hdr. */
    uint64_t header_vaddr, table_vaddr, table_count;
    /* Loaded on the first lookup that misses in that table. */
    bool sections_read;
    Elf *elf;
    struct byte_reader debug_frame;
    fde_positions eh_positions, debug_positions;
};

void fde_index_init(struct fde_index *index, struct image *image);
void fde_index_deinit(struct fde_index *index);

[[nodiscard]] bool fde_find(struct fde_index *index, uint64_t elf_vaddr, struct fde *fde);

#endif
