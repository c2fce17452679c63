#include "sampler/script/lua/puc_prototype.h"

#include "common/base/search.h"

/* Lua 5.4 stores an absolute line at least once in this many instructions. */
constexpr uint32_t MAX_RELATIVE_LINES = 129;
constexpr uint64_t MAX_LOCAL_COUNT = 32767;

static struct puc_array get_array(const uint8_t *bytes, size_t addr_offset, size_t count_offset)
{
    return addr_offset ? (struct puc_array){get_field(bytes, addr_offset, 8),
                                            get_field(bytes, count_offset, 4)}
                       : (struct puc_array){};
}

bool puc_read_prototype(struct puc_prototype *prototype, const struct puc_layout *layout,
                        struct memory_cache *memory, uint64_t runtime_addr)
{
    auto offsets = &layout->prototype;
    uint8_t bytes[PUC_MAX_STRUCT_BYTES];
    if (!memory_cache_read(memory, runtime_addr, bytes, offsets->size) ||
        bytes[PUC_OBJECT_TYPE_OFFSET] != offsets->type)
        return false;
    uint32_t first_line = (uint32_t)get_field(bytes, offsets->first_line, 4);
    *prototype = (struct puc_prototype){
        .layout = layout,
        .memory = memory,
        .identity = {.prototype_addr = runtime_addr,
                     .chunk_name_addr = get_field(bytes, offsets->source, 8),
                     .first_line = first_line,
                     .is_main_chunk = !first_line},
        .parameter_count = bytes[offsets->parameter_count],
        .code = get_array(bytes, offsets->code, offsets->code_count),
        .constants = get_array(bytes, offsets->constants, offsets->constant_count),
        .locals = get_array(bytes, offsets->locals, offsets->local_count),
        .upvalues = get_array(bytes, offsets->upvalues, offsets->upvalue_count),
        .lines = get_array(bytes, offsets->lines, offsets->line_count),
        .absolute_lines = get_array(bytes, offsets->absolute_lines, offsets->absolute_line_count),
    };
    prototype->identity.code = (struct lua_code){prototype->code.addr, prototype->code.count};
    uint64_t fields[] = {prototype->code.addr,
                         prototype->code.count | prototype->constants.count << 32,
                         prototype->constants.addr, prototype->identity.chunk_name_addr,
                         first_line | get_field(bytes, offsets->last_line, 4) << 32};
    prototype->identity.fingerprint = hash_bytes(fields, sizeof fields);
    return first_line <= INT32_MAX;
}

/* Copies the first `size` bytes of element `index`, or zeroes them and returns false. */
static bool read_element(const struct puc_prototype *prototype, struct puc_array array,
                         uint64_t index, size_t element_size, void *element, size_t size)
{
    if (index < array.count &&
        memory_cache_read_once(prototype->memory, array.addr + index * element_size, element, size))
        return true;
    memset(element, 0, size);
    return false;
}

static uint32_t read_uint32(const struct puc_prototype *prototype, struct puc_array array,
                            uint64_t index)
{
    uint32_t value;
    read_element(prototype, array, index, sizeof value, &value, sizeof value);
    return value;
}

/* Lua 5.4 has a signed byte for each instruction, and a sorted array of {index, line} pairs. */
static uint32_t find_relative_line(const struct puc_prototype *prototype, uint32_t index)
{
    struct puc_array words = {prototype->absolute_lines.addr, prototype->absolute_lines.count * 2};
    size_t pair_count = find_partition_point(i, prototype->absolute_lines.count,
                                             read_uint32(prototype, words, 2 * i) <= index);
    uint32_t line = prototype->identity.first_line, start = 0;
    if (pair_count) {
        start = read_uint32(prototype, words, 2 * pair_count - 2) + 1;
        line = read_uint32(prototype, words, 2 * pair_count - 1);
    }
    int8_t deltas[MAX_RELATIVE_LINES];
    uint32_t delta_count = index + 1 - start;
    if (index >= prototype->lines.count || delta_count > MAX_RELATIVE_LINES ||
        !memory_cache_read_once(prototype->memory, prototype->lines.addr + start, deltas,
                                delta_count))
        return 0;
    for (uint32_t i = 0; i < delta_count; i++)
        line += (uint32_t)deltas[i];
    return line;
}

void puc_decode_site(const struct puc_prototype *prototype, struct lua_site *site)
{
    uint32_t index = site->instruction_index;
    site->instruction = read_uint32(prototype, prototype->code, index);
    site->line = prototype->layout->prototype.absolute_lines
                     ? find_relative_line(prototype, index)
                     : read_uint32(prototype, prototype->lines, index);
    site->is_decoded = true;
}

static struct puc_instruction read_instruction(const struct puc_prototype *prototype,
                                               uint32_t index)
{
    return puc_decode_instruction(prototype->layout,
                                  read_uint32(prototype, prototype->code, index));
}

static bool sets_register(struct puc_instruction instruction, unsigned reg)
{
    enum puc_operation operation = instruction.opcode.operation;
    if (operation == PUC_CALL)
        return instruction.a <= reg;
    return instruction.a == reg && operation != PUC_NO_RESULT && operation != PUC_BINARY_METAMETHOD;
}

/* Returns the last instruction before `use_index` that sets `reg`, or NOT_FOUND if there is none or
 * it is conditional. */
static uint32_t find_definition(const struct puc_prototype *prototype, uint32_t use_index,
                                unsigned reg)
{
    struct definition_search search = {use_index, NOT_FOUND, 0};
    bool follows_closure = false;
    for (uint32_t i = search_get_start(&search); i < use_index; i++) {
        struct puc_instruction instruction = read_instruction(prototype, i);
        enum puc_operation operation = instruction.opcode.operation;
        /* Lua 5.1 encodes the upvalues of a closure as instructions that would set register 0. */
        if (follows_closure && !instruction.a &&
            (operation == PUC_MOVE || operation == PUC_GET_UPVALUE))
            continue;
        follows_closure = operation == PUC_CLOSURE;
        if (operation == PUC_JUMP)
            search_add_jump(&search, i, instruction.jump_offset);
        else if (sets_register(instruction, reg))
            search_add_definition(&search, i);
    }
    return search.definition_index;
}

/* Sets `expression` and returns true if `reg` holds a local variable at instruction `index`. */
static bool describe_local(const struct puc_prototype *prototype, uint32_t index, unsigned reg,
                           struct expression *expression)
{
    unsigned active_count = 0;
    struct puc_local local;
    for (uint64_t i = 0; i < MAX_LOCAL_COUNT; i++) {
        if (!read_element(prototype, prototype->locals, i, sizeof local, &local, sizeof local) ||
            local.start_index > index)
            return false;
        if (index >= local.end_index || active_count++ != reg)
            continue;
        enum puc_operation previous =
            read_instruction(prototype, local.start_index - 1).opcode.operation;
        /* The name of a parameter or a loop variable does not identify its value. */
        bool is_generic = reg < prototype->parameter_count || previous == PUC_JUMP ||
                          previous == PUC_PREPARE_ITERATOR;
        expression_set_variable(expression, prototype->memory, ROOT_LOCAL, reg,
                                is_generic ? 0 : local.name_addr + LUA_STRING_HEADER_BYTES);
        return true;
    }
    return false;
}

static void describe_upvalue(const struct puc_prototype *prototype, unsigned index,
                             struct expression *expression)
{
    uint64_t name_addr;
    read_element(prototype, prototype->upvalues, index, prototype->layout->prototype.upvalue_size,
                 &name_addr, sizeof name_addr);
    expression_set_variable(expression, prototype->memory, ROOT_UPVALUE, index,
                            name_addr ? name_addr + LUA_STRING_HEADER_BYTES : 0);
}

static void add_constant_key(const struct puc_prototype *prototype, uint32_t constant_index,
                             bool is_method, struct expression *expression)
{
    struct puc_value key;
    read_element(prototype, prototype->constants, constant_index, sizeof key, &key, sizeof key);
    if ((key.tag & PUC_TYPE_MASK) == PUC_TYPE_STRING)
        expression_add_key(expression, prototype->memory, key.object_addr, is_method);
    else
        *expression = (struct expression){};
}

/* Returns the constant that is the key of the instruction at `index`, or NOT_FOUND. A function with
 * over 256 constants loads the later ones into registers. */
static uint32_t find_key(const struct puc_prototype *prototype, uint32_t index,
                         struct puc_instruction instruction)
{
    if (instruction.is_c_constant)
        return instruction.c;
    struct puc_instruction load = read_instruction(prototype, index - 1);
    return load.opcode.operation == PUC_LOAD_CONSTANT && load.a == instruction.c ? load.bx
                                                                                 : NOT_FOUND;
}

/* Sets `expression` to the value of `reg` at instruction `use_index`. */
static void describe_register(const struct puc_prototype *prototype, uint32_t use_index,
                              unsigned reg, unsigned depth, struct expression *expression)
{
    *expression = (struct expression){};
    if (depth == MAX_EXPRESSION_DEPTH || describe_local(prototype, use_index, reg, expression))
        return;
    uint32_t index = find_definition(prototype, use_index, reg);
    if (index == NOT_FOUND)
        return;
    struct puc_instruction instruction = read_instruction(prototype, index);
    enum puc_operation operation = instruction.opcode.operation;
    switch (operation) {
    case PUC_MOVE:
        describe_register(prototype, index, instruction.b, depth + 1, expression);
        break;
    case PUC_GET_UPVALUE:
        describe_upvalue(prototype, instruction.b, expression);
        break;
    case PUC_GET_GLOBAL:
        add_constant_key(prototype, instruction.bx, false, expression);
        break;
    case PUC_GET_UPVALUE_FIELD:
        describe_upvalue(prototype, instruction.b, expression);
        add_constant_key(prototype, find_key(prototype, index, instruction), false, expression);
        break;
    case PUC_GET_TABLE:
    case PUC_GET_FIELD:
    case PUC_GET_METHOD:
        describe_register(prototype, index, instruction.b, depth + 1, expression);
        add_constant_key(prototype, find_key(prototype, index, instruction),
                         operation == PUC_GET_METHOD, expression);
        break;
    default:
        break;
    }
}

void puc_find_callee(const struct puc_prototype *prototype, struct function_cache *cache,
                     struct lua_site *site)
{
    struct puc_instruction call = puc_decode_instruction(prototype->layout, site->instruction);
    struct expression expression = {};
    if (call.opcode.operation == PUC_CALL)
        describe_register(prototype, site->instruction_index, call.a, 0, &expression);
    else
        expression_set_metamethod(&expression, call.opcode.metamethod);
    bool is_protected_call = expression_is_protected_call(&expression);
    if (is_protected_call)
        describe_register(prototype, site->instruction_index, call.a + 1, 0, &expression);
    function_cache_set_callee(cache, site, &expression, is_protected_call);
}
