/* Prints a listing's cells as aligned text. Internal to listing.c. */
#ifndef CSAMP_REPORT_FORMAT_LAYOUT_H
#define CSAMP_REPORT_FORMAT_LAYOUT_H

#include "report/format/listing.h"

/* The layout of one text column. */
struct slot {
    enum column_kind kind;
    size_t width;
};

typedef ARRAY(struct slot) slot_array;

/* `slots` must have one element of width 0 for each visible column. */
void print_aligned_cells(const struct listing *listing, slot_array *slots);

#endif
