/* The reader's private, validated copy of the region's zone trees. */
#ifndef CSAMP_SAMPLER_LINUX_ZONES_READER_TREE_H
#define CSAMP_SAMPLER_LINUX_ZONES_READER_TREE_H

#include "sampler/linux/zones/reader.h"

/* Copies the newly initialized zones. Invalidates pointers into reader->zones. */
void load_new_zones(struct zone_reader *reader);

/* Each returns nullptr if zone `index` is absent or invalid. find_zone also loads new zones. */
struct loaded_zone *get_loaded_zone(const struct zone_reader *reader, uint32_t index);
const struct loaded_zone *find_zone(struct zone_reader *reader, uint32_t index);

/* Resolves the module of every counted function again. */
void resolve_zone_functions(struct zone_reader *reader);

#endif
