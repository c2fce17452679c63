#include "symbolize/cli/find_function.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "symbolize/dwarf/inlined_name.h"
#include "symbolize/elf/functions.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/time.h>

/* Far above what valid files need. */
constexpr time_t CPU_LIMIT_SECONDS = 60;

enum match_quality { MATCH_NONE, MATCH_UNQUALIFIED, MATCH_COMPLETE };

struct function_entry {
    size_t file_index, function_number;
    struct symbol symbol; /* its name is valid only during the search of its file */
    char *name;
};

struct function_search {
    const char *name;
    char *identifier; /* the last one before the parameters; every matching symbol contains it */
    enum match_quality quality;
    ARRAY(struct function_entry) entries; /* all have `quality` */
    size_t function_count;
    bool is_inlined;
};

static char *copy_last_identifier(const char *name)
{
    size_t end = strcspn(name, "(<"), start = end;
    while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
        start--;
    return string_format("%.*s", (int)(end - start), name + start);
}

/* `name` may omit the parameters, the template arguments, and leading namespaces or classes. */
static enum match_quality match_name(const char *function_name, const char *name)
{
    for (const char *found = function_name; (found = strstr(found, name)); found++) {
        const char *rest = found + strlen(name);
        /* A lambda's name starts with that of its enclosing function. */
        if ((*rest && !strchr("(<[", *rest)) || strstr(rest, ")::") || strstr(rest, ">::{"))
            continue;
        if (found == function_name)
            return MATCH_COMPLETE;
        size_t open_count = 0;
        for (const char *next = function_name; next < found; next++)
            open_count += (size_t)((*next == '(' || *next == '<') - (*next == ')' || *next == '>'));
        if (!open_count && strchr(":./ ", found[-1]) &&
            (*rest != '<' || !strstr(rest, ">::") || strchr(rest, '(') < strstr(rest, ">::")))
            return MATCH_UNQUALIFIED;
    }
    return MATCH_NONE;
}

static void clear_entries(struct function_search *search)
{
    array_for_each(entry, &search->entries)
        free(entry->name);
    array_deinit(&search->entries);
    search->function_count = 0;
}

/* Clones of a function, and the versions of an exported one, are entries of one function. */
static bool is_same_function(const struct function_entry *a, const struct function_entry *b)
{
    return a->file_index == b->file_index &&
           (a->symbol.function_start == b->symbol.function_start ||
            (!a->symbol.object_file && !b->symbol.object_file && strcmp(a->name, b->name) == 0));
}

static void add_entry(struct function_search *search, struct function_entry entry)
{
    entry.function_number = search->function_count + 1;
    array_for_each(known, &search->entries) {
        if (known->file_index == entry.file_index && known->symbol.start == entry.symbol.start)
            return;
        if (is_same_function(known, &entry))
            entry.function_number = known->function_number;
    }
    search->function_count = MAX(search->function_count, entry.function_number);
    entry.name = string_copy(entry.name);
    array_push(&search->entries, entry);
}

static void match_symbol(struct function_search *search, size_t file_index,
                         const struct symbol *symbol)
{
    if (!strstr(symbol->name, search->identifier))
        return;
    bool is_verbatim = symbol->rank == RANK_VERBATIM;
    AUTO_FREE char *name =
        is_verbatim ? string_copy(symbol->name) : format_function_name(symbol->name);
    enum match_quality quality =
        strcmp(symbol->name, search->name) == 0 ? MATCH_COMPLETE : match_name(name, search->name);
    /* A part that the compiler split off is not entered at every call. */
    if (quality && !is_verbatim && (strstr(symbol->name, ".cold") || strstr(symbol->name, ".part")))
        return;
    if (quality > search->quality)
        clear_entries(search);
    search->quality = MAX(search->quality, quality);
    if (quality && quality == search->quality)
        add_entry(search, (struct function_entry){file_index, 0, *symbol, name});
}

/* `options.executable` is the file, and `file_index` is 0 if it is the program. */
static bool search_file(struct function_search *search, struct symbolize_options options,
                        size_t file_index, struct error *error)
{
    struct module_query query = {.module = {.kind = MODULE_ELF, .owner_uid = get_effective_uid()},
                                 .path = options.executable,
                                 .build_id = "",
                                 .options = &options,
                                 .as_addr2line = true};
    struct module_files files;
    struct elf_functions functions;
    bool is_open = module_files_find(&files, &query, error);
    if (is_open) {
        elf_functions_init(&functions, &files);
        array_for_each(symbol, &functions.symbols.symbols)
            match_symbol(search, file_index, symbol);
        array_for_each(symbol, &functions.symbols.shadowed)
            match_symbol(search, file_index, symbol);
        const struct elf_file *dwarf = module_files_get_dwarf(&files);
        if (!file_index && !search->entries.count && dwarf)
            search->is_inlined = dwarf_has_inlined_function(dwarf, search->identifier);
        symbol_table_deinit(&functions.symbols);
        array_deinit(&functions.code);
        elf_file_deinit(&functions.mini_debug_info);
    }
    elf_file_deinit(&files.binary);
    elf_file_deinit(&files.debug);
    free(files.path);
    free(files.debug_path);
    return is_open;
}

/* The recorder, which waits for this process, starts it with every signal blocked. */
static void limit_cpu_time(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    signal(SIGPROF, SIG_DFL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_LIMIT_SECONDS}, nullptr);
}

bool print_function_entries(const struct symbolize_options *options, const char *name,
                            char *const *libraries, size_t library_count, struct error *error)
{
    if (!*name || (!options->executable && !library_count))
        return fail(error, "--find requires a function name, and -e BINARY or a library");
    limit_cpu_time();
    unsetenv("DEBUGINFOD_URLS"); /* a download for each library would take minutes */
    AUTO_FREE char *identifier = copy_last_identifier(name);
    struct function_search search = {.name = name, .identifier = identifier};
    bool succeeded = !options->executable || search_file(&search, *options, 0, error);
    bool is_in_program = search.entries.count || search.is_inlined;
    struct symbolize_options library_options = *options;
    for (size_t i = 0; succeeded && !is_in_program && i < library_count; i++) {
        library_options.executable = libraries[i];
        succeeded = search_file(&search, library_options, i + 1, error);
    }
    if (search.is_inlined)
        puts("inlined");
    array_for_each(entry, &search.entries) {
        AUTO_FREE char *printable = text_escape(entry->name);
        printf("%zu %zu 0x%" PRIx64 " %s\n", entry->function_number, entry->file_index,
               entry->symbol.start, printable);
    }
    clear_entries(&search);
    return succeeded && (fflush(stdout) == 0 ||
                         fail(error, "cannot write to standard output: %s", strerror(errno)));
}
