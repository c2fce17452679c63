/* Loads the tables of a file into a profile. */
#include "common/base/byte_reader.h"
#include "common/os/os.h"
#include "common/profile/classic.h"
#include "common/profile/note_migration.h"
#include "common/profile/reader.h"
#include "common/profile/source.h"

/* zlib can compress regular rows 1000:1, so a small file could exhaust memory. The loader estimates
 * the memory that a report will need, and limits it in proportion to the file size. */
constexpr uint64_t BASE_BUDGET_BYTES = UINT64_C(256) << 20;
constexpr int BUDGET_PER_FILE_BYTE = 512;
enum {
    COST_OF_INFLATED_BYTE = 4,
    COST_OF_RETAINED_BYTE = 16,
    COST_OF_INLINED_FRAME = 64,
    COST_OF_SMALL_ROW = 128,
    COST_OF_NAMED_ROW = 512,
};

constexpr size_t PREFETCH_ROWS = 12;

struct loader {
    struct profile *profile;
    struct pr0f_source *source;
    struct recording *recording;
    struct epoch_bounds bounds;
    uint64_t estimated_bytes, budget_bytes;
    bool in_names, done;
};

/* Rows are interned, so duplicates from earlier epochs or files add no cost. */
static uint64_t estimate_row_bytes(const struct profile *profile)
{
    uint64_t small = profile->strings.strings.count + profile->stacks.count + profile->zones.count +
                     profile->frames.count;
    uint64_t named = profile->modules.count + profile->functions.count +
                     profile->source_locations.count + profile->locations.count +
                     profile->threads.count + profile->notes.count;
    return small * COST_OF_SMALL_ROW + named * COST_OF_NAMED_ROW;
}

/* The HTML page keeps every zone total, and a scan keeps every live allocation. */
static uint64_t get_inflated_byte_cost(enum chunk_type type)
{
    bool is_retained = type == CHUNK_ZONE_TOTALS || type == CHUNK_ALLOCATIONS;
    return is_retained ? COST_OF_RETAINED_BYTE : COST_OF_INFLATED_BYTE;
}

/* A report copies a function's name into its label, and a note's text. */
static void account_string_copy(struct loader *loader, string_id text)
{
    loader->estimated_bytes += strlen(profile_get_string(loader->profile, text));
}

static bool is_within_budget(const struct loader *loader)
{
    return loader->estimated_bytes + estimate_row_bytes(loader->profile) <= loader->budget_bytes;
}

static uint64_t estimate_inlining_bytes(const struct profile *profile, stack_id first)
{
    uint64_t frames = 0;
    for (stack_id id = first; id < profile->stacks.count; id++) {
        source_location_id source_location =
            profile->locations.items[profile->stacks.items[id].location].source_location;
        frames += source_location ? profile->source_locations.items[source_location].depth - 1 : 0;
    }
    return frames * COST_OF_INLINED_FRAME;
}

static void add_id(struct loader *loader, enum chunk_type table, uint32_t id)
{
    array_push(&loader->source->ids[table], id);
    loader->source->is_renumbered[table] |= id != ++loader->bounds.end[table];
}

static bool resolve_parent(const struct loader *loader, enum chunk_type table, uint32_t *parent)
{
    if (*parent > loader->bounds.end[table] - loader->bounds.first[table])
        return false;
    *parent = source_map_id(loader->source, &loader->bounds, table, *parent);
    return true;
}

/* Returns the profile's ID for `row` of the interned `table`, or NOT_FOUND if the row is
 * invalid. */
static uint32_t intern_row(struct loader *loader, enum chunk_type table, void *row)
{
    struct profile *profile = loader->profile;
    uint32_t id;
    switch (table) {
    case CHUNK_MODULES: {
        const struct module *module = row;
        account_string_copy(loader, module->path);
        if (!module->path || module->kind > MODULE_CLASSIC || module->names > NAMES_LINES)
            return NOT_FOUND;
        id = profile_add_module(profile, *module);
        profile->modules.items[id].names = MAX(profile->modules.items[id].names, module->names);
        return id;
    }
    case CHUNK_FUNCTIONS:
        account_string_copy(loader, ((struct function *)row)->name);
        account_string_copy(loader, ((struct function *)row)->file);
        return profile_add_function(profile, *(struct function *)row);
    case CHUNK_SOURCE_LOCATIONS: {
        struct source_location *source_location = row;
        bool is_valid =
            source_location->function &&
            resolve_parent(loader, table, &source_location->inlined_at) &&
            profile->source_locations.items[source_location->inlined_at].depth < MAX_INLINE_DEPTH;
        return is_valid ? profile_add_source_location(profile, *source_location) : NOT_FOUND;
    }
    case CHUNK_LOCATIONS: {
        const struct location *location = row;
        if (!location->module)
            return NOT_FOUND;
        id = profile_add_versioned_location(profile, location->module, location->address,
                                            location->code_version);
        /* If two files symbolize one address, prefer a real name to module+0xSTART. */
        function_id function = profile->source_locations.items[location->source_location].function;
        source_location_id *source_location = &profile->locations.items[id].source_location;
        if (!*source_location || (function && !profile->functions.items[function].unnamed))
            *source_location = location->source_location;
        return id;
    }
    case CHUNK_STACKS: {
        struct stack_node *node = row;
        bool is_valid = node->location && resolve_parent(loader, table, &node->parent) &&
                        profile->stacks.items[node->parent].depth < MAX_STACK_DEPTH;
        return is_valid ? profile_add_stack(profile, node->parent, node->location) : NOT_FOUND;
    }
    case CHUNK_THREADS: {
        struct thread *thread = row;
        thread->recording = (uint32_t)profile->recordings.count - 1;
        id = profile_add_thread(profile, *thread);
        profile->threads.items[id] = *thread;
        return id;
    }
    default: {
        struct zone *zone = row;
        bool is_valid = resolve_parent(loader, table, &zone->parent) &&
                        profile->zones.items[zone->parent].depth < MAX_STACK_DEPTH;
        return is_valid ? profile_add_zone(profile, *zone) : NOT_FOUND;
    }
    }
}

static bool load_row(struct loader *loader, enum chunk_type type, void *row)
{
    struct profile *profile = loader->profile;
    struct recording *recording = loader->recording;
    switch (type) {
    case CHUNK_RECORDING: {
        string_id path = recording->path;
        *recording = *(struct recording *)row;
        recording->path = path;
        loader->source->start_ns = recording->start_ns;
        return recording->period_ns != 0;
    }
    case CHUNK_THREAD_NAMES: {
        const struct thread_name *renamed = row;
        profile->threads.items[renamed->thread].name = renamed->name;
        profile->threads.items[renamed->thread].process_name = renamed->process_name;
        profile->threads.items[renamed->thread].process_title = renamed->process_title;
        return true;
    }
    case CHUNK_FRAMES:
        array_push(&profile->frames, *(struct frame *)row);
        return true;
    case CHUNK_NOTES:
        account_string_copy(loader, ((struct note *)row)->text);
        array_push(&profile->notes, *(struct note *)row);
        return true;
    case CHUNK_HEALTH:
        health_add(&profile->health, row);
        recording->duration_ns = MAX(recording->duration_ns, ((struct health *)row)->time_ns);
        return true;
    default: {
        uint32_t id = intern_row(loader, type, row);
        if (id != NOT_FOUND)
            add_id(loader, type, id);
        return id != NOT_FOUND;
    }
    }
}

/* Covers the large tables. A row's parent is not mapped yet, so the slot is wrong if the file's
 * rows are renumbered, which only costs time. */
static void prefetch_row(const struct profile *profile, enum chunk_type type, const void *row)
{
    if (type == CHUNK_STACKS)
        table_prefetch(&profile->stacks, row);
    else if (type == CHUNK_LOCATIONS)
        table_prefetch(&profile->locations, row);
    else if (type == CHUNK_SOURCE_LOCATIONS)
        table_prefetch(&profile->source_locations, row);
}

static bool load_rows(struct loader *loader, struct chunk *chunk)
{
    if (!chunk_decode(chunk, loader->source, &loader->bounds))
        return false;
    size_t row_size = chunk_schemas[chunk->type].row_size;
    for (size_t i = 0; i < chunk->row_count; i++) {
        if (i + PREFETCH_ROWS < chunk->row_count)
            prefetch_row(loader->profile, chunk->type,
                         chunk->rows.items + (i + PREFETCH_ROWS) * row_size);
        if (!load_row(loader, chunk->type, chunk->rows.items + i * row_size))
            return false;
    }
    return true;
}

static bool load_strings(struct loader *loader, struct chunk *chunk)
{
    if (!chunk_inflate(chunk))
        return false;
    struct byte_reader cursor = reader_from_bytes(chunk->inflated.items, chunk->inflated.count);
    while (reader_get_remaining(&cursor) && is_within_budget(loader)) {
        const char *text = reader_read_string(&cursor);
        if (!*text)
            return false;
        add_id(loader, CHUNK_STRINGS, profile_add_string(loader->profile, text));
    }
    return true;
}

static bool load_chunk(struct loader *loader, struct chunk *chunk, uint64_t offset)
{
    switch (chunk->type) {
    case CHUNK_UNKNOWN:
        return true;
    case CHUNK_STRINGS:
        return load_strings(loader, chunk);
    case CHUNK_EPOCH:
    case CHUNK_NAMES_EPOCH:
        memcpy(loader->bounds.first, loader->bounds.end, sizeof loader->bounds.first);
        loader->in_names = chunk->type == CHUNK_NAMES_EPOCH;
        return true;
    case CHUNK_DONE:
        *(loader->in_names ? &loader->recording->named : &loader->done) = true;
        return true;
    case CHUNK_CPU_TIMES:
    case CHUNK_SAMPLES:
    case CHUNK_WAITS:
    case CHUNK_CALLS:
    case CHUNK_WAKEUPS:
    case CHUNK_ALLOCATIONS:
    case CHUNK_DEALLOCATIONS:
    case CHUNK_PAGE_FAULTS:
    case CHUNK_ZONE_TOTALS:
        array_push(&loader->source->deferred,
                   (struct deferred_chunk){offset, chunk->type, loader->bounds});
        return true;
    default:
        return load_rows(loader, chunk);
    }
}

static bool load_extended(struct loader *loader, const char *path, struct error *error)
{
    struct recording *recording = loader->recording;
    /* Check before reading: if the recorder exits during the load, the file would appear
     * truncated. */
    bool live = file_is_in_use(loader->source->file);
    CLEANUP(chunk_deinit) struct chunk chunk = {};
    uint64_t offset = PR0F_HEADER_BYTES;
    enum chunk_status status;
    stack_id first_stack = (stack_id)loader->profile->stacks.count;
    loader->budget_bytes = estimate_row_bytes(loader->profile) + BASE_BUDGET_BYTES;
    while ((status = chunk_read(&chunk, loader->source->file)) == CHUNK_READ) {
        loader->budget_bytes += (uint64_t)chunk.stored.count * BUDGET_PER_FILE_BYTE;
        if (chunk.type != CHUNK_UNKNOWN)
            loader->estimated_bytes += chunk.inflated_size * get_inflated_byte_cost(chunk.type);
        if (!load_chunk(loader, &chunk, offset)) {
            status = CHUNK_DAMAGED;
            break;
        }
        if (!is_within_budget(loader))
            break;
        offset += CHUNK_HEADER_BYTES + chunk.stored.count;
        if (!loader->in_names)
            loader->source->names_offset = offset;
    }
    loader->estimated_bytes += estimate_inlining_bytes(loader->profile, first_stack);
    if (!is_within_budget(loader))
        return fail(error,
                    "%s unpacks to over %d times its size, which exceeds the memory limit; "
                    "copy or record it again",
                    path, BUDGET_PER_FILE_BYTE);
    profile_migrate_notes(loader->profile);
    recording->valid_bytes = offset;
    if (status == CHUNK_DAMAGED)
        recording->ending = ENDING_DAMAGED;
    else if (status == CHUNK_AT_END && loader->done && loader->in_names == recording->named)
        recording->ending = ENDING_COMPLETE;
    else
        recording->ending = live ? ENDING_LIVE : ENDING_TRUNCATED;
    if (!recording->period_ns)
        return fail(error, "%s is %s before its first sample; copy or record it again", path,
                    status == CHUNK_DAMAGED ? "damaged" : "truncated");
    return true;
}

bool profile_load(struct profile *profile, const char *path, struct error *error)
{
    FILE *file = open_regular_file(path, error);
    if (!file)
        return false;
    struct loader loader = {.profile = profile, .source = allocate(1, sizeof *loader.source)};
    loader.source->file = file;
    array_push(&profile->sources, loader.source);
    array_push(&profile->recordings, (struct recording){.path = profile_add_string(profile, path)});
    loader.recording = &array_get_last(&profile->recordings);

    uint8_t header[PR0F_HEADER_BYTES];
    struct classic_format format;
    size_t bytes_read = fread(header, 1, sizeof header, file);
    if (!bytes_read)
        return fail(error, "%s is empty; record a profile with `csamp run COMMAND`", path);
    if (memcmp(header, PR0F_MAGIC, MIN(bytes_read, 4)) != 0)
        return fail(error, "%s is not a profile; record one with `csamp run COMMAND`", path);
    if (bytes_read < sizeof header)
        return fail(error, "%s is truncated in its header; copy or record it again", path);
    if (memcmp(header + 4, PR0F_VERSION_WORD, 4) == 0)
        return load_extended(&loader, path, error);
    if (has_version_word(header))
        return fail(error, "%s has format version %.4s; read it with a newer csamp", path,
                    (const char *)header + 4);
    if (!classic_parse_granularity(header + 4, &format))
        return fail(error, "%s has a damaged header; copy or record it again", path);
    return classic_load(profile, format, error);
}
