/* Tests of the rows that libunwind supplies, with libdwarf as the reference. */
#include "common/elf/libdwarf_api.h"
#include "sampler/unwind/dwarf/cfi_row.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include "tests/unit/unit.h"

#ifdef __aarch64__
constexpr enum cpu_kind HOST_CPU = CPU_ARM64;
#else
constexpr enum cpu_kind HOST_CPU = CPU_X86_64;
#endif
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
constexpr bool IS_SANITIZED = true;
#else
constexpr bool IS_SANITIZED = false;
#endif
constexpr uint64_t FUNCTION_START = 0x1000;

#define BYTES(...) reader_from_bytes((uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

static bool are_rules_equal(struct register_rule a, struct register_rule b)
{
    /* libdwarf reports an undefined register with an unspecified base. */
    return a.kind == b.kind &&
           (a.kind == REGISTER_UNDEFINED || (a.base == b.base && a.offset == b.offset));
}

static bool matches_libdwarf(const struct fde *fde, uint64_t elf_vaddr, const struct cfi_row *row)
{
    struct cfi_row expected;
    if (!cfi_read_libdwarf_row(fde, elf_vaddr, &expected))
        return false;
    for (size_t column = 0; column < COUNT_OF(row->column); column++)
        if (!are_rules_equal(row->column[column], expected.column[column]))
            return false;
    return are_rules_equal(row->cfa, expected.cfa) && row->start == expected.start &&
           row->end == expected.end;
}

struct comparison {
    const struct elf_file *file;
    GElf_Shdr text;
    uint64_t seed;
    unsigned lookup_count, match_count, mismatch_count;
};

static void *compare_random_rows(void *argument)
{
    struct comparison *comparison = argument;
    struct image image;
    struct fde_index index;
    image_init(&image, comparison->file);
    fde_index_init(&index, &image);
    for (int iteration = 0; iteration < 5000; iteration++) {
        uint64_t elf_vaddr = comparison->text.sh_addr +
                             get_random_below(&comparison->seed, comparison->text.sh_size);
        struct fde fde;
        struct cfi_row row;
        if (!fde_find(&index, elf_vaddr, &fde))
            continue;
        comparison->lookup_count++;
        if (cfi_read_libunwind_row(&fde, HOST_CPU, elf_vaddr, &row))
            ++*(matches_libdwarf(&fde, elf_vaddr, &row) ? &comparison->match_count
                                                        : &comparison->mismatch_count);
    }
    fde_index_deinit(&index);
    image_deinit(&image);
    return nullptr;
}

TEST(libc_rows_match_libdwarf_in_concurrent_threads)
{
    Dl_info info;
    struct error error;
    struct elf_file file;
    assert_true(dladdr(stdin, &info));
    assert_true(elf_file_init(&file, open(info.dli_fname, O_RDONLY), ELF_C_READ, "libc", &error));
    struct comparison comparisons[4];
    pthread_t threads[COUNT_OF(comparisons)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        comparisons[i] = (struct comparison){.file = &file, .seed = i + 1};
        assert_non_null(elf_file_find_section(&file, ".text", &comparisons[i].text));
        assert_int_equal(pthread_create(&threads[i], nullptr, compare_random_rows, &comparisons[i]),
                         0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], nullptr);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(comparisons[i].mismatch_count, 0);
        /* On ARM64, many FDEs have an operand that equals an unsupported opcode. */
        assert_true(comparisons[i].match_count >
                    comparisons[i].lookup_count * (HOST_CPU == CPU_ARM64 ? 0.25 : 0.8));
    }
    elf_file_deinit(&file);
}

static struct fde make_fde(struct byte_reader program)
{
    constexpr uint8_t SP = HOST_CPU == CPU_ARM64 ? 31 : 7;
    constexpr uint8_t RETURN = HOST_CPU == CPU_ARM64 ? 30 : 16;
    static const uint8_t common_program[] = {DW_CFA_def_cfa, SP, 8, DW_CFA_offset + RETURN, 1};
    return (struct fde){.start = FUNCTION_START,
                        .end = FUNCTION_START + 16,
                        .code_alignment = 1,
                        .data_alignment = -8,
                        .return_column = RETURN,
                        .common_program = reader_from_bytes(common_program, sizeof common_program),
                        .program = program};
}

static bool is_read_by_libunwind(struct fde fde)
{
    struct cfi_row row;
    return cfi_read_libunwind_row(&fde, HOST_CPU, FUNCTION_START, &row);
}

static size_t get_peak_rss_kib(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return (size_t)usage.ru_maxrss;
}

/* libunwind allocates from the heap and from its own pools. One leaked object for each lookup would
 * add at least 6 MB. */
TEST(lookups_do_not_leak)
{
    struct fde valid = make_fde(BYTES(DW_CFA_remember_state, DW_CFA_def_cfa_offset, 32));
    struct fde invalid = make_fde(BYTES(DW_CFA_restore_state));
    size_t heap_bytes = mallinfo2().uordblks, rss_kib = get_peak_rss_kib();
    for (int iteration = 0; iteration < 100000; iteration++) {
        assert_true(is_read_by_libunwind(valid));
        assert_false(is_read_by_libunwind(invalid));
    }
    assert_true(mallinfo2().uordblks < heap_bytes + (1 << 20));
    /* The sanitizers keep freed memory. */
    if (!IS_SANITIZED)
        assert_true(get_peak_rss_kib() < rss_kib + 2048);
}

TEST(rows_that_libunwind_mishandles_are_rejected)
{
    uint8_t sp = get_cpu_info(HOST_CPU).sp;
    const struct byte_reader programs[] = {
        BYTES(DW_CFA_register, 3, 0xff, 0xff, 0xff, 0xff, 0x7f), /* an index out of bounds */
        BYTES(DW_CFA_val_offset, 3, DW_CFA_nop),
        BYTES(DW_CFA_offset + sp, 2),
        BYTES(DW_CFA_def_cfa_expression, 2, DW_OP_breg0 + sp, 8),
        /* A length of -12 leads back to the opcode. */
        BYTES(DW_CFA_expression, 3, 0xf4, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1),
    };
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        assert_false(is_read_by_libunwind(make_fde(programs[i])));

    struct fde fde = make_fde(BYTES(DW_CFA_nop));
    struct cfi_row row;
    assert_true(is_read_by_libunwind(fde));
    assert_false(cfi_read_libunwind_row(&fde, CPU_I386, FUNCTION_START, &row));
    fde.common_program = BYTES(DW_CFA_nop, DW_CFA_nop, DW_CFA_nop); /* no CFA */
    assert_false(is_read_by_libunwind(fde));
}

TEST(random_programs_yield_valid_ranges)
{
    uint64_t seed = 6;
    for (int iteration = 0; iteration < 20000; iteration++) {
        uint8_t program[12];
        for (size_t i = 0; i < sizeof program; i++)
            program[i] = get_random_below(&seed, i % 3 ? 0x18 : 0x100);
        struct fde fde = make_fde(reader_from_bytes(program, 1 + iteration % sizeof program));
        struct cfi_row row;
        if (cfi_read_libunwind_row(&fde, HOST_CPU, FUNCTION_START + 8, &row))
            assert_in_range(FUNCTION_START + 8, row.start, row.end - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_do_not_leak),
        cmocka_unit_test(libc_rows_match_libdwarf_in_concurrent_threads),
        cmocka_unit_test(rows_that_libunwind_mishandles_are_rejected),
        cmocka_unit_test(random_programs_yield_valid_ranges),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
