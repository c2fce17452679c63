#ifndef CSAMP_COMMON_PROFILE_NAMES_H
#define CSAMP_COMMON_PROFILE_NAMES_H

#include "common/profile/profile.h"

/* Copies every module of `from`, and each symbolized location with the rows that it refers to, into
 * the empty profile `names`. In address order, adjacent rows have similar functions and lines, so
 * the columns compress well. */
void copy_names_in_address_order(struct profile *names, const struct profile *from);

#endif
