#include "sampler/script/lua/luajit_prototype.h"

#include "common/base/byte_reader.h"

/* The compiler does not inline more than a few thousand instructions. */
constexpr uint64_t MAX_INLINED_FUNCTION_BYTES = 32768;
constexpr size_t MAX_DEBUG_INFO_BYTES = 1U << 18;
constexpr int JUMP_BIAS = 0x8000;

bool luajit_read_prototype(struct prototype *prototype, struct memory_cache *memory,
                           uint64_t bytecode_addr)
{
    struct luajit_prototype *header = &prototype->header;
    uint64_t header_addr = bytecode_addr - sizeof *header;
    prototype->memory = memory;
    prototype->bytecode_addr = bytecode_addr;
    /* The constants follow the bytecode in the same allocation. */
    return luajit_read_object(memory, header_addr, LUAJIT_PROTOTYPE, header, sizeof *header) &&
           header->constants_addr >= bytecode_addr + UINT64_C(4) * header->instruction_count &&
           header->constants_addr - header_addr <= header->total_size;
}

bool luajit_find_prototype(struct prototype *prototype, struct memory_cache *memory, uint64_t pc)
{
    uint64_t start = (pc - 4) & ~UINT64_C(7);
    for (uint64_t offset = 0; offset < MAX_INLINED_FUNCTION_BYTES && offset < start; offset += 8) {
        enum luajit_type type;
        if (!memory_cache_read_once(memory,
                                    start - offset - sizeof prototype->header +
                                        offsetof(struct luajit_prototype, type),
                                    &type, sizeof type))
            return false;
        if (type == LUAJIT_PROTOTYPE && luajit_read_prototype(prototype, memory, start - offset))
            return luajit_get_instruction_index(prototype, pc) != NOT_FOUND;
    }
    return false;
}

static struct lua_code get_code(const struct prototype *prototype)
{
    return (struct lua_code){prototype->bytecode_addr, prototype->header.instruction_count};
}

uint32_t luajit_get_instruction_index(const struct prototype *prototype, uint64_t pc)
{
    return lua_get_instruction_index(get_code(prototype), pc);
}

struct prototype_identity luajit_get_identity(const struct prototype *prototype)
{
    const struct luajit_prototype *header = &prototype->header;
    uint32_t fields[] = {header->instruction_count, header->total_size, header->first_line,
                         header->line_count};
    /* A function of the standard library has a first line of -1, and stripped bytecode has 0. */
    return (struct prototype_identity){
        .prototype_addr = prototype->bytecode_addr - sizeof *header,
        .code = get_code(prototype),
        .chunk_name_addr = header->chunk_name_addr,
        .fingerprint = hash_bytes(fields, sizeof fields),
        .first_line = header->first_line <= INT32_MAX ? header->first_line : 0,
        .is_main_chunk = !header->first_line && header->lines_addr,
    };
}

uint32_t luajit_read_line(const struct prototype *prototype, uint32_t index)
{
    const struct luajit_prototype *header = &prototype->header;
    size_t size = header->line_count < 1U << 8 ? 1 : header->line_count < 1U << 16 ? 2 : 4;
    uint32_t offset = 0;
    /* Instruction 0 is the function's header, which has no entry. */
    if (!header->lines_addr ||
        (index && !memory_cache_read_once(prototype->memory,
                                          header->lines_addr + (index - 1) * size, &offset, size)))
        return 0;
    return header->first_line + offset;
}

/* A prototype with local copies of its variable names. */
struct name_source {
    const struct prototype *prototype;
    byte_array bytes; /* from upvalue_names_addr to the end of the prototype */
};

static struct luajit_instruction read_instruction(const struct prototype *prototype, uint32_t index)
{
    struct luajit_instruction instruction;
    return index < prototype->header.instruction_count &&
                   memory_cache_read_once(prototype->memory,
                                          prototype->bytecode_addr + UINT64_C(4) * index,
                                          &instruction, sizeof instruction)
               ? instruction
               : (struct luajit_instruction){};
}

static void read_names(struct name_source *source)
{
    const struct luajit_prototype *header = &source->prototype->header;
    uint64_t end = source->prototype->bytecode_addr - sizeof *header + header->total_size;
    if (header->upvalue_names_addr < source->prototype->bytecode_addr ||
        header->upvalue_names_addr >= end)
        return;
    size_t size = MIN(end - header->upvalue_names_addr, MAX_DEBUG_INFO_BYTES);
    array_reserve(&source->bytes, size);
    if (memory_cache_read_once(source->prototype->memory, header->upvalue_names_addr,
                               source->bytes.items, size))
        source->bytes.count = size;
}

static uint64_t get_name_address(const struct name_source *source, const struct byte_reader *reader)
{
    return reader_get_remaining(reader) ? source->prototype->header.upvalue_names_addr +
                                              source->bytes.count - reader_get_remaining(reader)
                                        : 0;
}

/* Sets `expression` and returns true if `reg` holds a local variable at instruction `index`. Each
 * entry has a name, the distance from the previous entry's start, and a length. */
static bool describe_local(const struct name_source *source, uint32_t index, unsigned reg,
                           struct expression *expression)
{
    const struct prototype *prototype = source->prototype;
    struct byte_reader reader = reader_from_bytes(source->bytes.items, source->bytes.count);
    reader_read_bytes(&reader,
                      prototype->header.locals_addr - prototype->header.upvalue_names_addr);
    unsigned active_count = 0;
    for (uint64_t start = 0;;) {
        uint64_t name_addr = get_name_address(source, &reader);
        uint64_t first_byte = reader_read_uint(&reader, 1);
        if (first_byte >= LUAJIT_INTERNAL_NAME_COUNT)
            reader_read_string(&reader);
        start += reader_read_uleb128(&reader);
        uint64_t length = reader_read_uleb128(&reader);
        if (!first_byte || reader.failed || start > index)
            return false;
        if (index - start >= length || active_count++ != reg)
            continue;
        enum luajit_opcode previous = read_instruction(prototype, (uint32_t)start - 1).opcode;
        /* The name of a parameter or a loop variable does not identify its value. */
        bool is_generic = reg < prototype->header.parameter_count || previous == LUAJIT_JMP ||
                          previous == LUAJIT_ISNEXT;
        expression_set_variable(expression, prototype->memory, ROOT_LOCAL, reg,
                                is_generic ? 0 : name_addr);
        return true;
    }
}

static void describe_upvalue(const struct name_source *source, unsigned index,
                             struct expression *expression)
{
    struct byte_reader reader = reader_from_bytes(source->bytes.items, source->bytes.count);
    for (unsigned i = 0; i < index; i++)
        reader_read_string(&reader);
    expression_set_variable(expression, source->prototype->memory, ROOT_UPVALUE, index,
                            get_name_address(source, &reader));
}

static void add_constant_key(const struct prototype *prototype, uint32_t constant_index,
                             bool is_method, struct expression *expression)
{
    uint64_t key_addr;
    if (constant_index < prototype->header.object_constant_count &&
        memory_cache_read_once(prototype->memory,
                               prototype->header.constants_addr -
                                   8 * (constant_index + UINT64_C(1)),
                               &key_addr, sizeof key_addr))
        expression_add_key(expression, prototype->memory, key_addr, is_method);
    else
        *expression = (struct expression){};
}

static bool sets_register(struct luajit_instruction instruction, unsigned reg)
{
    enum luajit_opcode opcode = instruction.opcode;
    if (opcode >= LUAJIT_CALLM && opcode <= LUAJIT_VARG)
        return instruction.a <= reg;
    return instruction.a == reg &&
           (opcode == LUAJIT_ISTC || opcode == LUAJIT_ISFC ||
            (opcode >= LUAJIT_MOV && opcode <= LUAJIT_UGET) ||
            (opcode >= LUAJIT_FNEW && opcode <= LUAJIT_TGETR && opcode != LUAJIT_GSET));
}

/* Returns the last instruction before `use_index` that sets `reg`, or NOT_FOUND if there is none or
 * it is conditional. */
static uint32_t find_definition(const struct prototype *prototype, uint32_t use_index, unsigned reg)
{
    struct definition_search search = {use_index, NOT_FOUND, 0};
    for (uint32_t i = search_get_start(&search); i < use_index; i++) {
        struct luajit_instruction instruction = read_instruction(prototype, i);
        if (instruction.opcode == LUAJIT_JMP)
            search_add_jump(&search, i, instruction.d - JUMP_BIAS);
        else if (sets_register(instruction, reg))
            search_add_definition(&search, i);
    }
    return search.definition_index;
}

/* Sets `expression` to the value of `reg` at instruction `use_index`. */
static void describe_register(const struct name_source *source, uint32_t use_index, unsigned reg,
                              unsigned depth, struct expression *expression)
{
    const struct prototype *prototype = source->prototype;
    *expression = (struct expression){};
    if (depth == MAX_EXPRESSION_DEPTH || describe_local(source, use_index, reg, expression))
        return;
    uint32_t index = find_definition(prototype, use_index, reg);
    struct luajit_instruction instruction = read_instruction(prototype, index);
    if (instruction.opcode == LUAJIT_MOV) {
        describe_register(source, index, instruction.d, depth + 1, expression);
    } else if (instruction.opcode == LUAJIT_UGET) {
        describe_upvalue(source, instruction.d, expression);
    } else if (instruction.opcode == LUAJIT_GGET) {
        expression->path.root = ROOT_GLOBALS;
        add_constant_key(prototype, instruction.d, false, expression);
    } else if (instruction.opcode == LUAJIT_TGETS || instruction.opcode == LUAJIT_TGETV) {
        uint32_t key = instruction.c, previous_index = index - 1;
        /* A function with over 256 constants loads the later ones into registers. */
        if (instruction.opcode == LUAJIT_TGETV) {
            struct luajit_instruction load = read_instruction(prototype, previous_index--);
            key = load.opcode == LUAJIT_KSTR && load.a == instruction.c ? load.d : NOT_FOUND;
        }
        /* A method call first copies its object to the first argument. */
        struct luajit_instruction copy = read_instruction(prototype, previous_index);
        describe_register(source, index, instruction.b, depth + 1, expression);
        add_constant_key(prototype, key,
                         copy.opcode == LUAJIT_MOV && copy.a == reg + 2 && copy.d == instruction.b,
                         expression);
    }
}

static const char *get_metamethod(enum luajit_opcode opcode)
{
    static const char *const comparisons[] = {"__lt", "__le", "__eq"};
    static const char *const operators[] = {"__add", "__sub", "__mul", "__div", "__mod"};
    if (opcode < 2 * COUNT_OF(comparisons))
        return comparisons[opcode / 2];
    if (opcode >= LUAJIT_ADDVN && opcode < LUAJIT_POW)
        return operators[(size_t)(opcode - LUAJIT_ADDVN) % COUNT_OF(operators)];
    if (opcode == LUAJIT_GGET || (opcode >= LUAJIT_TGETV && opcode < LUAJIT_TGETR))
        return "__index";
    if (opcode == LUAJIT_GSET || (opcode >= LUAJIT_TSETV && opcode <= LUAJIT_TSETB))
        return "__newindex";
    return opcode == LUAJIT_POW   ? "__pow"
           : opcode == LUAJIT_UNM ? "__unm"
           : opcode == LUAJIT_LEN ? "__len"
                                  : nullptr;
}

void luajit_find_callee(const struct prototype *prototype, struct function_cache *cache,
                        struct lua_site *site)
{
    struct luajit_instruction call = read_instruction(prototype, site->instruction_index);
    struct name_source source = {.prototype = prototype};
    struct expression expression;
    if (call.opcode == LUAJIT_CALL || call.opcode == LUAJIT_CALLM) {
        read_names(&source);
        describe_register(&source, site->instruction_index, call.a, 0, &expression);
    } else {
        expression_set_metamethod(&expression, get_metamethod(call.opcode));
    }
    bool is_protected_call = expression_is_protected_call(&expression);
    if (is_protected_call)
        describe_register(&source, site->instruction_index, call.a + 2U, 0, &expression);
    function_cache_set_callee(cache, site, &expression, is_protected_call);
    array_deinit(&source.bytes);
}
