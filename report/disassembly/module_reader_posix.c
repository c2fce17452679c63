#include "report/disassembly/module_reader.h"

#include "common/base/text.h"
#include "report/disassembly/control_flow.h"
#include "report/disassembly/decoder.h"
#include "symbolize/core/function_code.h"

#include <inttypes.h>

struct module_reader {
    module_id module;
    struct module_query query;
    struct symbol_resolver *resolver;
};

static bool check_module(const struct model *model, const struct module *module,
                         struct error *error)
{
    const char *path = model_get_string(model, module->path);
    if (module->role == ROLE_SCRIPT)
        return fail(error, "%s is a script, which has no machine code; --function shows its lines",
                    path);
    if (module->kind == MODULE_CLASSIC)
        return fail(
            error,
            "cannot disassemble a classic profile: it has no exact addresses; use --addresses");
    return module->kind == MODULE_ELF || module->kind == MODULE_PE ||
           fail(error,
                "cannot disassemble %s: it is not machine code in a binary file; use --function",
                path);
}

struct module_reader *module_reader_create(const struct model *model, module_id id,
                                           const struct symbolize_options *names,
                                           struct error *error)
{
    const struct module *module = &model->profile.modules.items[id];
    if (!check_module(model, module, error))
        return nullptr;
    struct module_reader *reader = allocate(1, sizeof *reader);
    reader->module = id;
    reader->query = (struct module_query){.module = *module,
                                          .path = model_get_string(model, module->path),
                                          .build_id = model_get_string(model, module->build_id),
                                          .options = names,
                                          .needs_code = true};
    reader->resolver = symbol_resolver_create(&reader->query);
    return reader;
}

void module_reader_destroy(struct module_reader *reader)
{
    symbol_resolver_destroy(reader->resolver);
    free(reader);
}

static bool run_request(struct module_reader *reader, enum resolver_request request,
                        const address_array *addresses, struct symbol_results *results,
                        struct error *error)
{
    symbol_resolver_submit_request(reader->resolver, request, addresses);
    return symbol_resolver_collect_results(reader->resolver, results, error);
}

static void decode_extent(struct annotation *annotation, enum instruction_set instruction_set,
                          const struct code_extent *extent, const uint8_t *bytes)
{
    for (uint64_t address = extent->start; address < extent->end;) {
        struct instruction instruction = {.address = address};
        char text[MAX_INSTRUCTION_TEXT_BYTES];
        decode_instruction(instruction_set, bytes + (address - extent->start),
                           extent->end - address, &instruction, text);
        instruction.text = string_pool_add(&annotation->strings, text);
        array_push(&annotation->instructions, instruction);
        address += instruction.size;
    }
}

static bool decode_functions(struct module_reader *reader, const address_array *addresses,
                             struct annotation *annotation, struct error *error)
{
    CLEANUP(symbol_results_deinit) struct symbol_results results = {};
    if (!run_request(reader, REQUEST_CODE, addresses, &results, error))
        return false;
    enum instruction_set instruction_set = results.summary.instruction_set;
    if (instruction_set == INSTRUCTION_SET_UNSUPPORTED)
        return fail(error, "cannot disassemble %s: it is not for x86-64, 32-bit x86 or ARM64",
                    reader->query.path);
    if (!results.code.count)
        return fail(error,
                    "cannot disassemble %s: the file has no code at 0x%" PRIx64
                    "; pass the sampled binary, not its debug file, with -e",
                    reader->query.path, addresses->items[0]);
    if (!decoder_load(instruction_set, error))
        return false;
    struct byte_reader code = reader_from_bytes(results.code.items, results.code.count);
    struct code_extent extent;
    for (const uint8_t *bytes; (bytes = function_code_read(&code, &extent));) {
        struct instruction_range range = {.module = reader->module,
                                          .first = (uint32_t)annotation->instructions.count};
        decode_extent(annotation, instruction_set, &extent, bytes);
        range.end = (uint32_t)annotation->instructions.count;
        if (extent.is_window)
            infer_function_bounds(annotation, &range, addresses);
        if (range.first < range.end)
            array_push(&annotation->ranges, range);
    }
    return true;
}

static string_id copy_string(struct annotation *annotation, const struct symbol_results *results,
                             string_id id)
{
    return string_pool_add(&annotation->strings, string_pool_get(&results->strings, id));
}

/* `strings` maps the string IDs of `row` to those of `annotation`. */
static uint32_t add_frame(struct annotation *annotation, module_id module, uint32_t caller,
                          const string_id *strings, const struct symbol_result *row)
{
    struct inline_frame frame = {.caller = caller,
                                 .function_name = strings[row->name],
                                 .depth = annotation->frames.items[caller].depth + 1};
    struct annotated_line line = {
        .module = module, .file = strings[row->file], .number = row->line};
    if (line.file && line.number)
        frame.line = table_intern(&annotation->lines, &line);
    return frame.depth > MAX_INLINE_DEPTH ? caller : table_intern(&annotation->frames, &frame);
}

static bool resolve_sources(struct module_reader *reader, struct annotation *annotation,
                            size_t first, struct error *error)
{
    AUTO_ARRAY address_array addresses = {};
    for (size_t i = first; i < annotation->instructions.count; i++)
        array_push(&addresses, annotation->instructions.items[i].address);
    CLEANUP(symbol_results_deinit) struct symbol_results results = {};
    if (!run_request(reader, REQUEST_SOURCES, &addresses, &results, error))
        return false;
    AUTO_FREE string_id *strings = allocate(results.strings.strings.count + 1, sizeof *strings);
    for (string_id id = 1; id <= results.strings.strings.count; id++)
        strings[id] = copy_string(annotation, &results, id);
    for (size_t i = first, row = 0; i < annotation->instructions.count; i++) {
        uint32_t frame = 0;
        for (; row < results.rows.count && (!frame || results.rows.items[row].inlined); row++)
            frame = add_frame(annotation, reader->module, frame, strings, &results.rows.items[row]);
        annotation->instructions.items[i].frame = frame;
    }
    return true;
}

static void set_target_name(const struct module_reader *reader, struct annotation *annotation,
                            struct instruction *instruction, const struct symbol_results *results,
                            const struct symbol_result *row)
{
    instruction->target_name = copy_string(annotation, results, row->name);
    if (!row->name && row->start) {
        AUTO_FREE char *name =
            string_format("%.255s+0x%" PRIx64, path_get_basename(reader->query.path), row->start);
        instruction->target_name = string_pool_add(&annotation->strings, name);
    }
    if (instruction->flow == FLOW_CALL &&
        is_noreturn_function(annotation_get_string(annotation, instruction->target_name)))
        instruction->flow = FLOW_END;
}

/* Names the target of each call, and of each jump that leaves its range. */
static bool resolve_targets(struct module_reader *reader, struct annotation *annotation,
                            size_t first_range, struct error *error)
{
    AUTO_ARRAY address_array targets = {};
    AUTO_ARRAY id_array indexes = {};
    for (size_t i = first_range; i < annotation->ranges.count; i++) {
        const struct instruction_range *range = &annotation->ranges.items[i];
        for (uint32_t index = range->first; index < range->end; index++) {
            const struct instruction *instruction = &annotation->instructions.items[index];
            if (instruction->target && (instruction->flow == FLOW_CALL ||
                                        annotation_find_instruction(
                                            annotation, range, instruction->target) == NOT_FOUND)) {
                array_push(&targets, instruction->target);
                array_push(&indexes, index);
            }
        }
    }
    CLEANUP(symbol_results_deinit) struct symbol_results results = {};
    if (targets.count && !run_request(reader, REQUEST_TARGETS, &targets, &results, error))
        return false;
    for (size_t i = 0; i < MIN(indexes.count, results.rows.count); i++)
        set_target_name(reader, annotation, &annotation->instructions.items[indexes.items[i]],
                        &results, &results.rows.items[i]);
    return true;
}

bool module_reader_disassemble(struct module_reader *reader, const address_array *addresses,
                               struct annotation *annotation, struct error *error)
{
    size_t first_instruction = annotation->instructions.count;
    size_t first_range = annotation->ranges.count;
    if (decode_functions(reader, addresses, annotation, error) &&
        resolve_sources(reader, annotation, first_instruction, error) &&
        resolve_targets(reader, annotation, first_range, error))
        return true;
    annotation->instructions.count = first_instruction;
    annotation->ranges.count = first_range;
    return false;
}
