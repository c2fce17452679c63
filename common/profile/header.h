/* Recognizes the header of a profile. The recorder needs only this part of the reader. */
#ifndef CSAMP_COMMON_PROFILE_HEADER_H
#define CSAMP_COMMON_PROFILE_HEADER_H

#include <stdint.h>
#include <stdio.h>

/* `header` has PR0F_HEADER_BYTES bytes. */
bool has_version_word(const uint8_t *header);

/* Returns whether `file` has a profile header of any version at its current position. */
bool file_is_profile(FILE *file);

#endif
