/* Fuzzes the linker map, perf map and jitdump parsers with the same input. */
#include "common/profile/classic.h"
#include "symbolize/jit/jit_resolver.h"
#include "symbolize/mapfile/linker_map.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_ADDRESSES 64

typedef bool map_reader(const struct module_query *, const address_array *, struct symbol_results *,
                        struct error *);

static void check_map_reader(map_reader *symbol_result, const struct module_query *query,
                             const address_array *addresses)
{
    CLEANUP(symbol_results_deinit) struct symbol_results symbol_results = {};
    struct error error = {""};
    if (symbol_result(query, addresses, &symbol_results, &error))
        REQUIRE(symbol_results.rows.count == addresses->count || !symbol_results.summary.quality);
    else
        REQUIRE(*error.message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Look up the numbers in the text, which are the addresses most likely to have symbols. */
    AUTO_FREE char *text = copy_as_string(data, size);
    AUTO_ARRAY address_array addresses = {};
    array_push(&addresses, 0);
    array_push(&addresses, UINT64_MAX);
    for (char *word = text; *word && addresses.count < MAX_ADDRESSES;
         word += strcspn(word, " \n"), word += strspn(word, " \n")) {
        uint64_t address = strtoull(word, nullptr, 16);
        if (address > UINT8_MAX)
            array_push(&addresses, address);
    }

    const char *path = write_memory_file(data, size);
    struct opened_file opened = {.fd = open(path, O_RDONLY), .path = path};
    struct symbolize_options options = {.map_path = path, .opened = {&opened, 1, 1}};
    struct module_query query = {.module.owner_uid = geteuid(),
                                 .path = path,
                                 .jitdump_path = path,
                                 .options = &options,
                                 .bucket_bytes = 16};
    check_map_reader(jit_resolve_addresses, &query, &addresses);
    array_for_each(address, &addresses)
        *address &= CLASSIC_ADDRESS_MASK;
    check_map_reader(linker_map_resolve_buckets, &query, &addresses);
    close(opened.fd);
    return 0;
}
