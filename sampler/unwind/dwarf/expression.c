#include "sampler/unwind/dwarf/expression.h"

#include "common/base/minmax.h"
#include "common/elf/libdwarf_api.h"

constexpr unsigned MAX_STACK_DEPTH = 32;
constexpr unsigned MAX_OPERATIONS = 256; /* an expression can loop */

struct evaluation {
    struct unwind_state *state;
    const uint8_t *start;
    struct byte_reader program; /* marked as failed on any error in the expression */
    uint64_t stack[MAX_STACK_DEPTH];
    size_t depth;
};

static void push_value(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == MAX_STACK_DEPTH)
        reader_fail(&evaluation->program);
    else
        evaluation->stack[evaluation->depth++] =
            truncate_to_word(value, evaluation->state->cpu.word_bytes);
}

static uint64_t peek_value(struct evaluation *evaluation, uint64_t below_top)
{
    if (below_top < evaluation->depth)
        return evaluation->stack[evaluation->depth - 1 - below_top];
    reader_fail(&evaluation->program);
    return 0;
}

static uint64_t pop_value(struct evaluation *evaluation)
{
    uint64_t value = peek_value(evaluation, 0);
    evaluation->depth -= evaluation->depth > 0;
    return value;
}

static int64_t convert_to_signed(const struct evaluation *evaluation, uint64_t value)
{
    return sign_extend(value, 8 * evaluation->state->cpu.word_bytes);
}

static uint64_t apply_binary_operation(struct evaluation *evaluation, uint8_t operation, uint64_t a,
                                       uint64_t b)
{
    int64_t signed_a = convert_to_signed(evaluation, a),
            signed_b = convert_to_signed(evaluation, b);
    switch (operation) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)(signed_a >> MIN(b, 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_lt:
        return signed_a < signed_b;
    case DW_OP_le:
        return signed_a <= signed_b;
    case DW_OP_gt:
        return signed_a > signed_b;
    case DW_OP_ge:
        return signed_a >= signed_b;
    default:
        break;
    }
    if (operation == DW_OP_div && b)
        return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
    if (operation == DW_OP_mod && b)
        return a % b;
    reader_fail(&evaluation->program);
    return 0;
}

static void execute_branch(struct evaluation *evaluation, bool taken)
{
    int64_t offset = reader_read_int(&evaluation->program, 2);
    if (!taken || evaluation->program.failed)
        return;
    uint64_t position = (uint64_t)(evaluation->program.next - evaluation->start + offset);
    evaluation->program.next = evaluation->start;
    reader_read_bytes(&evaluation->program, position);
}

static bool push_register(struct evaluation *evaluation, uint64_t number)
{
    uint64_t value;
    if (!state_get_register(evaluation->state, number, &value))
        return false;
    push_value(evaluation, value + (uint64_t)reader_read_sleb128(&evaluation->program));
    return true;
}

static bool dereference_top(struct evaluation *evaluation, uint64_t size)
{
    uint64_t runtime_addr = pop_value(evaluation), value = 0;
    if (size > sizeof value)
        reader_fail(&evaluation->program);
    else if (state_copy_memory(evaluation->state, runtime_addr, &value, size) != size)
        return state_set_failure(evaluation->state, UNWIND_NO_MEMORY);
    push_value(evaluation, value);
    return true;
}

/* Moves the top entry of the stack below the next `count` - 1 entries. */
static void rotate_stack(struct evaluation *evaluation, size_t count)
{
    uint64_t top = peek_value(evaluation, 0);
    peek_value(evaluation, count - 1);
    if (evaluation->program.failed)
        return;
    uint64_t *lowest = &evaluation->stack[evaluation->depth - count];
    memmove(lowest + 1, lowest, (count - 1) * sizeof *lowest);
    *lowest = top;
}

static bool execute_operation(struct evaluation *evaluation, uint8_t operation)
{
    struct byte_reader *program = &evaluation->program;
    uint64_t top;
    switch (operation) {
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(evaluation, operation - DW_OP_breg0);
    case DW_OP_bregx:
        return push_register(evaluation, reader_read_uleb128(program));
    case DW_OP_deref:
        return dereference_top(evaluation, evaluation->state->cpu.word_bytes);
    case DW_OP_deref_size:
        return dereference_top(evaluation, reader_read_uint(program, 1));
    case DW_OP_lit0 ... DW_OP_lit31:
        push_value(evaluation, operation - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_const8s: {
        unsigned form = operation - DW_OP_const1u, size = 1U << (form / 2);
        push_value(evaluation, form % 2 ? (uint64_t)reader_read_int(program, size)
                                        : reader_read_uint(program, size));
        break;
    }
    case DW_OP_constu:
        push_value(evaluation, reader_read_uleb128(program));
        break;
    case DW_OP_consts:
        push_value(evaluation, (uint64_t)reader_read_sleb128(program));
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push_value(evaluation, peek_value(evaluation, operation == DW_OP_over));
        break;
    case DW_OP_pick:
        push_value(evaluation, peek_value(evaluation, reader_read_uint(program, 1)));
        break;
    case DW_OP_drop:
        pop_value(evaluation);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        rotate_stack(evaluation, operation == DW_OP_swap ? 2 : 3);
        break;
    case DW_OP_abs:
        top = pop_value(evaluation);
        push_value(evaluation, convert_to_signed(evaluation, top) < 0 ? -top : top);
        break;
    case DW_OP_neg:
        push_value(evaluation, -pop_value(evaluation));
        break;
    case DW_OP_not:
        push_value(evaluation, ~pop_value(evaluation));
        break;
    case DW_OP_plus_uconst:
        top = pop_value(evaluation);
        push_value(evaluation, top + reader_read_uleb128(program));
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        execute_branch(evaluation, operation == DW_OP_skip || pop_value(evaluation));
        break;
    case DW_OP_nop:
        break;
    default:
        top = pop_value(evaluation);
        push_value(evaluation,
                   apply_binary_operation(evaluation, operation, pop_value(evaluation), top));
    }
    return true;
}

bool expression_evaluate(struct unwind_state *state, struct byte_reader program,
                         const uint64_t *cfa, uint64_t *result)
{
    struct evaluation evaluation = {.state = state, .start = program.next, .program = program};
    if (cfa)
        push_value(&evaluation, *cfa);
    for (unsigned operation_count = 0;
         operation_count < MAX_OPERATIONS && reader_get_remaining(&evaluation.program);
         operation_count++)
        if (!execute_operation(&evaluation, reader_read_uint(&evaluation.program, 1)))
            return false;
    bool finished = !reader_get_remaining(&evaluation.program);
    *result = pop_value(&evaluation);
    return (finished && !evaluation.program.failed) || state_set_failure(state, UNWIND_NO_RULE);
}
