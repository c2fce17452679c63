/* mingw-w64 has no disassembler library. */
#include "report/disassembly/module_reader.h"

struct module_reader *module_reader_create(const struct model *, module_id,
                                           const struct symbolize_options *, struct error *error)
{
    error_set(error, "the Windows build has no disassembler; run csamp-report on Linux");
    return nullptr;
}

void module_reader_destroy(struct module_reader *)
{
}

bool module_reader_disassemble(struct module_reader *, const address_array *, struct annotation *,
                               struct error *)
{
    return false;
}
