#include "common/profile/header.h"

#include "common/profile/classic.h"
#include "common/profile/schema.h"

#include <ctype.h>

bool has_version_word(const uint8_t *header)
{
    return header[4] == 'v' && isdigit(header[5]) && isdigit(header[6]) && isdigit(header[7]);
}

bool file_is_profile(FILE *file)
{
    uint8_t header[PR0F_HEADER_BYTES];
    struct classic_format format;
    return fread(header, sizeof header, 1, file) == 1 && memcmp(header, PR0F_MAGIC, 4) == 0 &&
           (has_version_word(header) || classic_parse_granularity(header + 4, &format));
}
