/* Treats the input as a PE file, and looks up its sections and the functions throughout its code.
 */
#include "symbolize/pe/pe_functions.h"
#include "tests/fuzz/fuzz.h"

constexpr uint64_t LOOKUP_COUNT = 64;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(pe_file_deinit) struct pe_file file;
    if (!pe_file_init(&file, data, size))
        return 0;
    struct byte_reader section = pe_file_read_section(&file, ".debug_info");
    REQUIRE(!reader_get_remaining(&section) ||
            (section.next >= data && section.end <= data + size));
    CLEANUP(pe_functions_deinit) struct pe_functions functions;
    pe_functions_init(&functions, &file, &file);
    struct pe_range code = file.headers.code;
    for (uint64_t i = 0; i < LOOKUP_COUNT; i++) {
        struct pe_function function =
            pe_functions_find(&functions, code.rva + code.size * i / LOOKUP_COUNT);
        REQUIRE(!function.symbol || *function.symbol->name);
    }
    return 0;
}
