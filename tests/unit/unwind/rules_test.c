/* Tests of the rule sources: CFI against the emulator on the C library, and corrupt input. */
#include "common/elf/libdwarf_api.h"
#include "sampler/unwind/dwarf/cfi.h"
#include "sampler/unwind/dwarf/expression.h"
#include "sampler/unwind/rule_table.h"
#include "sampler/unwind/unwind.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "tests/unit/unit.h"

struct library {
    struct elf_file file;
    struct unwind_table *table;
    GElf_Shdr text;
};

/* Opens a copy of the C library that the test may modify. */
static void library_init(struct library *library)
{
    Dl_info info;
    struct error error;
    assert_true(dladdr(stdin, &info));
    int original = open(info.dli_fname, O_RDONLY), copy = memfd_create("libc", 0);
    assert_true(sendfile(copy, original, nullptr, 1 << 30) > 0);
    close(original);
    assert_true(elf_file_init(&library->file, copy, ELF_C_READ, "libc", &error));
    assert_non_null(elf_file_find_section(&library->file, ".text", &library->text));
    library->table = unwind_table_create(&library->file);
}

static void library_deinit(struct library *library)
{
    unwind_table_destroy(library->table);
    elf_file_deinit(&library->file);
}

static uint64_t pick_random_address(const struct library *library, uint64_t *seed)
{
    return library->text.sh_addr + get_random_below(seed, library->text.sh_size / 4) * 4;
}

static bool pick_random_fde(struct library *library, uint64_t *seed, uint64_t *elf_vaddr,
                            struct fde *fde)
{
    *elf_vaddr = pick_random_address(library, seed);
    table_get_rule(library->table, *elf_vaddr, false); /* initializes the FDE index */
    return fde_find(&library->table->index, *elf_vaddr, fde);
}

static struct frame_rule build_rule(enum cpu_kind cpu, const uint8_t *program, size_t size)
{
    struct cpu_info info = get_cpu_info(cpu);
    struct fde fde = {.start = 0x1000,
                      .end = 0x1010,
                      .code_alignment = 1,
                      .data_alignment = -8,
                      .return_column = MIN(info.link, info.pc),
                      .common_program = reader_from_bytes(nullptr, 0),
                      .program = reader_from_bytes(program, size)};
    struct frame_rule rule = {};
    assert_true(cfi_build_rule(&fde, cpu, 0x1008, &rule));
    return rule;
}

static void assert_expression_rule(struct register_rule rule, unsigned target,
                                   enum register_rule_kind kind, const uint8_t *expression,
                                   size_t size)
{
    assert_int_equal(rule.target, target);
    assert_int_equal(rule.kind, kind);
    assert_ptr_equal(rule.expression, expression);
    assert_int_equal(rule.expression_size, size);
}

static void assert_offset_rule(struct register_rule rule, unsigned target,
                               enum register_rule_kind kind, unsigned base, int offset)
{
    assert_int_equal(rule.target, target);
    assert_int_equal(rule.kind, kind);
    assert_int_equal(rule.base, base);
    assert_int_equal(rule.offset, offset);
}

TEST(cfi_yields_every_register_rule_kind)
{
    static const uint8_t program[] = {
        DW_CFA_def_cfa_expression,
        2,
        DW_OP_breg7,
        8, /* the expression is at index 2 */
        DW_CFA_expression,
        3,
        1,
        DW_OP_lit1, /* at index 7 */
        DW_CFA_val_expression,
        4,
        1,
        DW_OP_lit2, /* at index 11 */
        DW_CFA_register,
        5,
        1, /* register 5 is in register 1 */
        DW_CFA_undefined,
        2, /* register 2 is lost */
        DW_CFA_advance_loc + 4,
        DW_CFA_offset + 16,
        1, /* the row that is read */
        DW_CFA_advance_loc + 8,
        DW_CFA_offset + 16,
        2, /* the next row */
    };
    struct frame_rule rule = build_rule(CPU_X86_64, program, sizeof program);
    assert_int_equal(rule.start, 0x1004);
    assert_int_equal(rule.end, 0x100c);
    assert_expression_rule(rule.cfa, 0, REGISTER_EXPRESSION, program + 2, 2);
    assert_offset_rule(rule.return_address, 0, REGISTER_LOAD, BASE_CFA, -8);
    assert_int_equal(rule.saved.count, 4);
    assert_offset_rule(rule.saved.items[0], 2, REGISTER_UNDEFINED, 0, 0);
    assert_expression_rule(rule.saved.items[1], 3, REGISTER_LOAD_EXPRESSION, program + 7, 1);
    assert_expression_rule(rule.saved.items[2], 4, REGISTER_EXPRESSION, program + 11, 1);
    assert_offset_rule(rule.saved.items[3], 5, REGISTER_OFFSET, 1, 0);
    array_deinit(&rule.saved);
}

TEST(cfi_accepts_vector_registers_and_signed_returns)
{
    enum { XMM6 = 23, NEGATE_RA_STATE = 0x2d };
    static const uint8_t saves_vector[] = {DW_CFA_def_cfa,       7, 48, DW_CFA_offset + 16, 1,
                                           DW_CFA_offset + XMM6, 4};
    static const uint8_t signs[] = {NEGATE_RA_STATE, DW_CFA_def_cfa, 31, 32, DW_CFA_offset + 30, 3};
    struct frame_rule rule = build_rule(CPU_X86_64, saves_vector, sizeof saves_vector);
    assert_int_equal(rule.cfa.offset, 48);
    assert_int_equal(rule.return_address.offset, -8);
    array_deinit(&rule.saved);
    rule = build_rule(CPU_ARM64, signs, sizeof signs);
    assert_int_equal(rule.cfa.offset, 32);
    assert_int_equal(rule.return_address.offset, -24);
    array_deinit(&rule.saved);
}

/* A few mismatches are expected: some of glibc's CFI is wrong, and some calls do not return. */
TEST(emulator_matches_cfi)
{
    struct library library;
    library_init(&library);
    uint64_t seed = 2, elf_vaddr;
    unsigned match_count = 0, mismatch_count = 0, sample_count = 0;
    struct fde fde;
    for (int iteration = 0; iteration < 5000; iteration++) {
        if (!pick_random_fde(&library, &seed, &elf_vaddr, &fde))
            continue;
        uint64_t pc = fde.start;
        while (pc + MAX_INSTRUCTION_BYTES < elf_vaddr)
            pc += code_decode_instruction(&library.table->code, pc).length;
        struct register_rule from_cfi = table_get_rule(library.table, pc, false)->cfa;
        struct register_rule inferred = table_get_inferred_rule(library.table, pc)->cfa;
        sample_count++;
        if (inferred.kind == REGISTER_OFFSET && inferred.base == from_cfi.base)
            ++*(inferred.offset == from_cfi.offset ? &match_count : &mismatch_count);
    }
    assert_true(match_count > sample_count * 0.85);
    assert_true(mismatch_count < sample_count * 0.01);
    library_deinit(&library);
}

static void query_random_addresses(struct library *library, uint64_t *seed, int iteration_count)
{
    for (int iteration = 0; iteration < iteration_count; iteration++) {
        uint64_t elf_pc = pick_random_address(library, seed);
        assert_in_range(table_get_rule(library->table, elf_pc, iteration % 2)->kind, RULE_NONE,
                        RULE_SIGNAL);
        assert_int_not_equal(table_classify_call_site(library->table, elf_pc), CALL_UNCHECKED);
        table_get_fp_offset(library->table, elf_pc);
    }
}

TEST(table_tolerates_corrupt_sections)
{
    static const char *const sections[] = {".eh_frame", ".eh_frame_hdr", ".text"};
    for (uint64_t iteration = 0, seed = 3; iteration < 12; iteration++) {
        struct library library;
        GElf_Shdr section;
        library_init(&library);
        elf_file_find_section(&library.file, sections[iteration % COUNT_OF(sections)], &section);
        uint8_t *bytes = mmap(nullptr, library.file.file_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                              library.file.fd, 0);
        for (uint64_t i = 0; i < section.sh_size >> (2 + iteration / 2); i++)
            bytes[section.sh_offset + get_random_below(&seed, section.sh_size)] =
                get_random_below(&seed, 256);
        munmap(bytes, library.file.file_size);
        query_random_addresses(&library, &seed, 1000);
        library_deinit(&library);
    }
}

TEST(table_tolerates_file_truncation)
{
    struct library library;
    uint64_t seed = 4, cached_pc = 0;
    library_init(&library);
    while (table_get_rule(library.table, cached_pc, false)->kind != RULE_CALL)
        cached_pc = pick_random_address(&library, &seed);
    assert_int_equal(ftruncate(library.file.fd, 100), 0);
    query_random_addresses(&library, &seed, 1000);
    assert_int_equal(table_get_rule(library.table, cached_pc, false)->kind, RULE_CALL);
    library_deinit(&library);
}

static bool find_no_memory(void *, uint64_t, struct memory_window *)
{
    return false;
}

/* Returns the result of `program`, or the negated enum unwind_result on failure. */
static int64_t evaluate_expression(const uint8_t *program, size_t size)
{
    static const uint64_t memory[] = {0x1122334455667788, 42};
    struct unwind_state unwind_state = {
        .cpu = get_cpu_info(CPU_X86_64),
        .target = &(struct unwind_target){.find_memory = find_no_memory},
        .window = {0x1000, sizeof memory, (const uint8_t *)memory},
        .registers = {.known = 1 << 7, .pc = 0x40b, .value[7] = 0x1000},
    };
    uint64_t result;
    return expression_evaluate(&unwind_state, reader_from_bytes(program, size), nullptr, &result)
               ? (int64_t)result
               : -(int64_t)unwind_state.failure;
}

#define EVALUATE(...) evaluate_expression((uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

TEST(evaluator_computes_results_and_rejects_errors)
{
    assert_int_equal(EVALUATE(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
                              DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
                     0x1010);
    assert_int_equal(EVALUATE(DW_OP_breg7, 8, DW_OP_deref, DW_OP_plus_uconst, 8), 50);
    assert_int_equal(EVALUATE(DW_OP_bregx, 7, 1, DW_OP_deref_size, 2), 0x6677);
    assert_int_equal(EVALUATE(DW_OP_const1s, 0xf4, DW_OP_consts, 0x7c, DW_OP_div), 3);
    assert_int_equal(
        EVALUATE(DW_OP_lit9, DW_OP_lit2, DW_OP_lit7, DW_OP_rot, DW_OP_minus, DW_OP_mul), 49);
    assert_int_equal(EVALUATE(DW_OP_lit5, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg), 5);
    assert_int_equal(EVALUATE(DW_OP_breg6, 0), -UNWIND_NO_REGISTER);
    assert_int_equal(EVALUATE(DW_OP_breg7, 9, DW_OP_deref), -UNWIND_NO_MEMORY);
    assert_int_equal(EVALUATE(DW_OP_lit1, DW_OP_lit0, DW_OP_div), -UNWIND_NO_RULE);
    assert_int_equal(EVALUATE(DW_OP_lit1, DW_OP_skip, 0xfd, 0xff), -UNWIND_NO_RULE);
    assert_int_equal(EVALUATE(DW_OP_lit1, DW_OP_skip, 0x00, 0x80), -UNWIND_NO_RULE);
    uint64_t seed = 5;
    for (int iteration = 0; iteration < 100000; iteration++) {
        uint8_t program[12] = {DW_OP_lit1, DW_OP_const1s, 0xff};
        for (size_t i = 3; i < sizeof program; i++)
            program[i] = get_random_below(&seed, DW_OP_lit4);
        evaluate_expression(program, 3 + iteration % 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cfi_yields_every_register_rule_kind),
        cmocka_unit_test(cfi_accepts_vector_registers_and_signed_returns),
        cmocka_unit_test(emulator_matches_cfi),
        cmocka_unit_test(table_tolerates_corrupt_sections),
        cmocka_unit_test(table_tolerates_file_truncation),
        cmocka_unit_test(evaluator_computes_results_and_rejects_errors),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
