#include "sampler/unwind/heuristic/emulator.h"

constexpr unsigned MAX_INSTRUCTIONS = 8192;
constexpr unsigned MAX_PENDING_PATHS = 24;
constexpr unsigned MAX_TARGETS = 256;
constexpr unsigned MAX_STORES = 20;
constexpr unsigned MAX_LOADS = 2;

/* A symbolic value: start with symbol + offset[0], then for each load, dereference and add the next
 * offset. A symbol below UNWIND_REGISTER_COUNT is the initial value of that register; any other is
 * an unknown value. */
struct value {
    uint16_t symbol, loads;
    uint32_t offset[MAX_LOADS + 1];
};

struct path {
    uint64_t pc;
    unsigned store_count;
    bool called, just_called;
    bool has_prologue_after_call; /* the call may not return, in which case this is the next
                                     function */
    struct value call_sp;         /* the highest stack pointer at any call */
    struct value registers[UNWIND_REGISTER_COUNT];
    struct {
        struct value address, value;
    } stores[MAX_STORES];
};

struct emulator {
    const struct code *code;
    struct cpu_info cpu;
    uint32_t callee_saved;
    uint16_t last_symbol;
    unsigned instruction_count, pending_count, target_count;
    struct frame_rule *rule; /* the best rule found so far */
    uint64_t targets[MAX_TARGETS];
    struct path pending[MAX_PENDING_PATHS];
};

/* Copies only the registers that the CPU has and the stores that are in use. */
static void copy_path(const struct emulator *emulator, struct path *copy, const struct path *path)
{
    memcpy(copy, path,
           offsetof(struct path, registers) + emulator->cpu.pc * sizeof *path->registers);
    memcpy(copy->stores, path->stores, path->store_count * sizeof *path->stores);
}

static struct value make_unknown_value(struct emulator *emulator)
{
    emulator->last_symbol = MAX((uint16_t)(emulator->last_symbol + 1), UNWIND_REGISTER_COUNT);
    return (struct value){.symbol = emulator->last_symbol};
}

static struct value add_offset(struct value value, int32_t offset)
{
    value.offset[value.loads] += (uint32_t)offset;
    return value;
}

/* Sets *difference to `a` - `b`. Returns false unless that is a constant. */
static bool get_constant_difference(struct value a, struct value b, int32_t *difference)
{
    *difference = (int32_t)(a.offset[a.loads] - b.offset[a.loads]);
    b = add_offset(b, *difference);
    return memcmp(&a, &b, sizeof a) == 0;
}

static unsigned find_store(const struct path *path, struct value address)
{
    unsigned i = 0;
    while (i < path->store_count && memcmp(&path->stores[i].address, &address, sizeof address) != 0)
        i++;
    return i;
}

static struct value load_value(struct emulator *emulator, const struct path *path,
                               struct value address)
{
    unsigned i = find_store(path, address);
    if (i < path->store_count)
        return path->stores[i].value;
    bool below_stack =
        address.symbol == emulator->cpu.sp && !address.loads && (int32_t)address.offset[0] < 0;
    if (address.loads == MAX_LOADS || below_stack)
        return make_unknown_value(emulator);
    address.loads++;
    return address;
}

/* Records a store only if it can be a saved register or a saved stack pointer. */
static void store_value(struct emulator *emulator, struct path *path, struct effect effect)
{
    struct value address = add_offset(path->registers[effect.base], effect.offset);
    unsigned i = find_store(path, address);
    const struct value *value = effect.reg == NO_REGISTER ? nullptr : &path->registers[effect.reg];
    if (effect.base != emulator->cpu.sp && effect.base != emulator->cpu.fp)
        return;
    if (value && value->symbol < UNWIND_REGISTER_COUNT && i < MAX_STORES) {
        path->stores[i].address = address;
        path->stores[i].value = *value;
        path->store_count += i == path->store_count;
    } else if (i < path->store_count) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): store_count <= MAX_STORES */
        path->stores[i] = path->stores[--path->store_count];
    }
}

static void clobber_registers(struct emulator *emulator, struct path *path, uint32_t registers)
{
    for (; registers; registers &= registers - 1)
        path->registers[__builtin_ctz(registers)] = make_unknown_value(emulator);
}

static void apply_effect(struct emulator *emulator, struct path *path, struct effect effect)
{
    struct value operand = add_offset(path->registers[effect.base], effect.offset);
    if (effect.kind == EFFECT_SET)
        path->registers[effect.reg] = operand;
    else if (effect.kind == EFFECT_LOAD)
        path->registers[effect.reg] = load_value(emulator, path, operand);
    else if (effect.kind == EFFECT_STORE)
        store_value(emulator, path, effect);
    else if (effect.kind == EFFECT_ALIGN)
        path->registers[effect.reg] = make_unknown_value(emulator);
    /* A stack probe loop ends when SP equals the limit that it is compared with. */
    else if (effect.reg == emulator->cpu.sp || effect.base == emulator->cpu.sp) {
        struct value limit = path->registers[effect.reg + effect.base - emulator->cpu.sp];
        int32_t difference;
        if (get_constant_difference(path->registers[emulator->cpu.sp], limit, &difference) &&
            difference > 0)
            path->registers[emulator->cpu.sp] = limit;
    }
}

static void emulate_call(struct emulator *emulator, struct path *path)
{
    struct value sp = path->registers[emulator->cpu.sp];
    int32_t difference;
    if (!path->called ||
        (get_constant_difference(sp, path->call_sp, &difference) && difference > 0))
        path->call_sp = sp;
    path->called = path->just_called = true;
    /* Hand-written assembly may rely on its own helper to preserve any other register. */
    clobber_registers(emulator, path, get_register_bit(emulator->cpu.link));
}

/* `cfa` is nullptr when `value` is the CFA itself. */
static struct register_rule convert_to_register_rule(struct value value, const struct value *cfa)
{
    struct register_rule undefined = {.kind = REGISTER_UNDEFINED};
    if (value.symbol >= UNWIND_REGISTER_COUNT)
        return undefined;
    if (!value.loads)
        return make_register_rule(REGISTER_OFFSET, value.symbol, (int32_t)value.offset[0]);
    struct value address = value;
    address.offset[address.loads--] = 0;
    struct register_rule register_rule;
    int32_t offset;
    if (cfa && get_constant_difference(address, *cfa, &offset))
        register_rule = make_register_rule(REGISTER_LOAD, BASE_CFA, offset);
    else if (!address.loads)
        register_rule = make_register_rule(REGISTER_LOAD, value.symbol, (int32_t)value.offset[0]);
    else
        return undefined;
    register_rule.addend = (int32_t)value.offset[value.loads];
    return register_rule;
}

/* Stores in emulator->rule the rule for a return at the end of `path`. Returns true if no other
 * path can give a more reliable rule. */
static bool record_return_rule(struct emulator *emulator, const struct path *path)
{
    struct cpu_info cpu = emulator->cpu;
    bool pops_return_address = cpu.link == NO_REGISTER;
    struct value sp = path->registers[cpu.sp],
                 cfa = add_offset(sp, pops_return_address ? cpu.word_bytes : 0);
    struct value return_address =
        pops_return_address ? load_value(emulator, path, sp) : path->registers[cpu.link];
    struct register_rule cfa_rule = convert_to_register_rule(cfa, nullptr),
                         return_rule = convert_to_register_rule(return_address, &cfa);
    /* Compiled code never makes a call while its return address is on top of the stack, but
     * hand-written assembly may. */
    int32_t difference;
    bool is_unbalanced = pops_return_address && path->called &&
                         get_constant_difference(sp, path->call_sp, &difference) && difference <= 0;
    if (!cfa_rule.kind || !return_rule.kind || (is_unbalanced && path->has_prologue_after_call) ||
        (cfa_rule.kind == REGISTER_OFFSET && cfa_rule.base == cpu.sp && cfa_rule.offset < 0))
        return false;
    struct frame_rule *rule = emulator->rule;
    rule->kind = RULE_CALL;
    rule->is_inferred = true;
    rule->cfa = cfa_rule;
    rule->return_address = return_rule;
    rule->saved.count = 0;
    for (unsigned reg = 0; reg < cpu.pc; reg++) {
        struct register_rule register_rule = convert_to_register_rule(path->registers[reg], &cfa);
        if (reg != cpu.sp && emulator->callee_saved & get_register_bit(reg) &&
            !is_same_value_rule(register_rule, reg))
            rule_add_register(rule, reg, register_rule);
    }
    return !is_unbalanced;
}

/* On x86, the return address lies just above a frame pointer that has just been set. */
static void record_frame_setup_rule(struct emulator *emulator, const struct path *path,
                                    struct effect effect)
{
    struct cpu_info cpu = emulator->cpu;
    if (effect.kind != EFFECT_SET || effect.reg != cpu.fp || effect.base != cpu.sp ||
        effect.offset || cpu.link != NO_REGISTER || path->called || emulator->rule->kind)
        return;
    struct path epilogue = *path;
    apply_effect(emulator, &epilogue, (struct effect){EFFECT_LOAD, cpu.fp, cpu.sp, 0});
    apply_effect(emulator, &epilogue, (struct effect){EFFECT_SET, cpu.sp, cpu.sp, cpu.word_bytes});
    record_return_rule(emulator, &epilogue);
}

static bool mark_target_visited(struct emulator *emulator, uint64_t address)
{
    for (unsigned i = 0; i < emulator->target_count; i++)
        if (emulator->targets[i] == address)
            return false;
    if (emulator->target_count == MAX_TARGETS)
        return false;
    emulator->targets[emulator->target_count++] = address;
    return true;
}

static void execute_instruction(struct emulator *emulator, struct path *path,
                                const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        struct effect effect = instruction->effects[i];
        apply_effect(emulator, path, effect);
        record_frame_setup_rule(emulator, path, effect);
        path->has_prologue_after_call |= path->called && effect.reg == emulator->cpu.sp;
    }
    clobber_registers(emulator, path, instruction->clobbered);
    path->has_prologue_after_call |= path->just_called && instruction->is_padding;
    path->just_called = false;
}

/* 32-bit position-independent code reads its PC by calling a thunk that loads the return address.
 * Returns true if `callee` is such a thunk. */
static bool emulate_pc_thunk(struct emulator *emulator, struct path *path, uint64_t callee)
{
    if (emulator->code->cpu != CPU_I386)
        return false;
    struct instruction fetch = code_decode_instruction(emulator->code, callee);
    if (fetch.effect_count != 1 || fetch.effects[0].kind != EFFECT_LOAD ||
        code_decode_instruction(emulator->code, callee + fetch.length).flow != FLOW_RETURN)
        return false;
    clobber_registers(emulator, path, get_register_bit(fetch.effects[0].reg));
    return true;
}

/* The dynamic linker's resolver pops the two words that the PLT stubs have pushed. */
static void emulate_plt_resolver(struct emulator *emulator, struct path *path,
                                 uint64_t jump_address)
{
    constexpr unsigned PUSH_BYTES = 6;
    struct instruction push = code_decode_instruction(emulator->code, jump_address - PUSH_BYTES);
    struct value *sp = &path->registers[emulator->cpu.sp];
    if (push.pushes_got_entry && push.length == PUSH_BYTES)
        *sp = add_offset(*sp, 2 * emulator->cpu.word_bytes);
}

static bool emulate_path(struct emulator *emulator, struct path *path)
{
    while (emulator->instruction_count++ < MAX_INSTRUCTIONS) {
        struct instruction instruction = code_decode_instruction(emulator->code, path->pc);
        uint64_t target = path->pc + (uint64_t)instruction.target_offset;
        execute_instruction(emulator, path, &instruction);
        path->pc += instruction.length;
        switch (instruction.flow) {
        case FLOW_NEXT:
            break;
        case FLOW_CALL:
            if (!emulate_pc_thunk(emulator, path, target))
                emulate_call(emulator, path);
            break;
        case FLOW_BRANCH:
            if (mark_target_visited(emulator, target)) {
                /* If `pending` is full, replace its last path: a later branch is more likely to be
                 * near a return. */
                emulator->pending_count = MIN(emulator->pending_count + 1, MAX_PENDING_PATHS);
                copy_path(emulator, &emulator->pending[emulator->pending_count - 1], path);
                emulator->pending[emulator->pending_count - 1].pc = target;
            }
            break;
        case FLOW_JUMP:
            if (!instruction.has_target || !mark_target_visited(emulator, target))
                return false;
            path->pc = target;
            break;
        case FLOW_PLT_JUMP:
            emulate_plt_resolver(emulator, path, path->pc - instruction.length);
            return record_return_rule(emulator, path);
        case FLOW_RETURN:
            return record_return_rule(emulator, path);
        default:
            return false;
        }
    }
    return false;
}

bool emulator_infer_rule(const struct code *code, uint64_t pc, bool is_return_address,
                         struct frame_rule *rule)
{
    static const uint32_t callee_saved[] = {
        [CPU_X86_64] = 0xf0c8,    /* rbx, rbp, rsp, r12 to r15 */
        [CPU_I386] = 0xf8,        /* ebx, esp, ebp, esi, edi */
        [CPU_ARM64] = 0xbff80000, /* x19 to x29, sp */
    };
    struct emulator emulator; /* its large arrays are written before they are read */
    memset(&emulator, 0, offsetof(struct emulator, targets));
    emulator.code = code;
    emulator.cpu = get_cpu_info(code->cpu);
    emulator.callee_saved = callee_saved[code->cpu];
    emulator.rule = rule;
    struct path path = {.pc = pc};
    for (unsigned reg = 0; reg < UNWIND_REGISTER_COUNT; reg++)
        path.registers[reg].symbol = reg;
    uint64_t callee;
    if (is_return_address &&
        !(code_find_call_before(code, pc, &callee) && emulate_pc_thunk(&emulator, &path, callee)))
        emulate_call(&emulator, &path);
    while (!emulate_path(&emulator, &path) && emulator.pending_count)
        copy_path(&emulator, &path, &emulator.pending[--emulator.pending_count]);
    return rule->kind != RULE_NONE;
}
