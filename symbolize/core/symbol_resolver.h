/* Resolves the addresses of one module to symbols. Each operating system has an implementation in
 * symbolize/driver. */
#ifndef CSAMP_SYMBOLIZE_CORE_SYMBOL_RESOLVER_H
#define CSAMP_SYMBOLIZE_CORE_SYMBOL_RESOLVER_H

#include "common/profile/profile.h"
#include "symbolize/core/options.h"

typedef ARRAY(uint64_t) address_array;

struct module_query {
    struct module module;
    const char *path, *build_id;
    /* For generated code; either may be nullptr. There is one version for each address. */
    const char *jitdump_path;
    const uint64_t *code_versions;
    const struct symbolize_options *options;
    uint32_t bucket_bytes; /* 0 for exact addresses */
    /* The module is options->executable, with no build check, and names are formatted as addr2line
     * formats them. */
    bool as_addr2line;
    bool needs_code; /* a debug file cannot substitute for the binary */
};

/* Returns true if the module is the file given with -e and has no recorded build identity. */
static inline bool is_build_check_skipped(const struct module_query *query)
{
    return query->as_addr2line || query->module.kind == MODULE_CLASSIC;
}

/* Returns true if a file with this identity is the build that was sampled. */
static inline bool module_query_matches_build(const struct module_query *query,
                                              const char *build_id, uint64_t file_size,
                                              uint64_t mtime_ns)
{
    if (*query->build_id)
        return strcmp(build_id, query->build_id) == 0;
    return is_build_check_skipped(query) ||
           (file_size == query->module.file_size && mtime_ns == query->module.mtime_ns);
}

/* One frame. Each address yields its physical function, followed by the functions inlined there,
 * outermost first. */
struct symbol_result {
    uint64_t start;              /* of the physical function */
    string_id name;              /* 0 if unknown */
    string_id declared_in, file; /* 0 if unknown */
    uint32_t line, discriminator;
    uint32_t inlined;
};

enum instruction_set : uint32_t {
    INSTRUCTION_SET_UNSUPPORTED,
    INSTRUCTION_SET_X86_64,
    INSTRUCTION_SET_X86_32,
    INSTRUCTION_SET_ARM64,
};

/* Zero-initialized means empty. */
struct symbol_results {
    struct string_pool strings;
    ARRAY(struct symbol_result) rows;
    byte_array code; /* for REQUEST_CODE; see function_code.h */
    struct result_summary {
        uint64_t straddling_buckets;
        uint32_t quality;                     /* enum name_quality */
        uint32_t address_bytes;               /* 4 or 8 */
        enum instruction_set instruction_set; /* for REQUEST_CODE */
        bool matched_executable;              /* options->executable is this module */
    } summary;
};

static inline void symbol_results_deinit(struct symbol_results *results)
{
    string_pool_deinit(&results->strings);
    array_deinit(&results->rows);
    array_deinit(&results->code);
}

/* `query` must outlive the resolver. */
struct symbol_resolver *symbol_resolver_create(const struct module_query *query);
void symbol_resolver_destroy(struct symbol_resolver *source);

/* symbol_resolver_submit_addresses starts resolving `addresses` and symbol_resolver_collect_results
 * waits for the results, so that modules are read concurrently. `addresses` must remain valid until
 * then. On failure `results` has no rows. */
void symbol_resolver_submit_addresses(struct symbol_resolver *source,
                                      const address_array *addresses);
[[nodiscard]] bool symbol_resolver_collect_results(struct symbol_resolver *source,
                                                   struct symbol_results *results,
                                                   struct error *error);

enum resolver_request : uint64_t {
    REQUEST_SOURCES, /* as symbol_resolver_submit_addresses */
    REQUEST_TARGETS, /* one row for each branch target or GOT slot, without source information */
    REQUEST_CODE, /* the code of the functions that contain the addresses, which must be sorted */
};

/* Like symbol_resolver_submit_addresses, for any request. Not implemented on Windows. */
void symbol_resolver_submit_request(struct symbol_resolver *resolver, enum resolver_request request,
                                    const address_array *addresses);

#endif
