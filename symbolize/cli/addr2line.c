#include "symbolize/cli/addr2line.h"

#include "common/base/text.h"
#include "common/os/os.h"
#include "symbolize/core/symbol_resolver.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

constexpr size_t MAX_BATCH_ADDRESSES = 65536;

struct input {
    char line[256]; /* the start of the current line, without leading spaces */
    size_t length;
    bool ended;
};

/* As in addr2line, a line that is not an address parses as 0, so that a client which waits for each
 * result stays synchronized. */
static uint64_t parse_address(const char *text)
{
    return strtoull(text_skip_bom(text), nullptr, 16);
}

static void finish_line(struct input *input, address_array *addresses)
{
    input->line[input->length] = '\0';
    if (input->length)
        array_push(addresses, parse_address(input->line));
    input->length = 0;
}

/* Blocks for one address, then appends those that are readable without blocking. */
static void read_batch(struct input *input, address_array *addresses)
{
    while (!input->ended && addresses->count < MAX_BATCH_ADDRESSES &&
           is_stdin_ready(!addresses->count)) {
        char bytes[65536];
        ssize_t read_size = read(STDIN_FILENO, bytes, sizeof bytes);
        input->ended = read_size == 0 || (read_size < 0 && errno != EINTR && errno != EAGAIN);
        for (ssize_t i = 0; i < read_size; i++) {
            if (bytes[i] == '\n' || bytes[i] == '\r')
                finish_line(input, addresses);
            else if (input->length < sizeof input->line - 1 &&
                     (input->length || !isspace((unsigned char)bytes[i])))
                input->line[input->length++] = bytes[i];
        }
    }
    if (input->ended)
        finish_line(input, addresses);
}

static void print_row(const struct symbol_result *row, char *const *strings)
{
    printf("%s\n%s:", strings[row->name], strings[row->file]);
    if (!row->line)
        puts(row->name || row->file ? "?" : "0");
    else if (row->discriminator)
        printf("%" PRIu32 " (discriminator %" PRIu32 ")\n", row->line, row->discriminator);
    else
        printf("%" PRIu32 "\n", row->line);
}

static bool resolve_batch(struct symbol_resolver *resolver, const address_array *addresses,
                          struct error *error)
{
    CLEANUP(symbol_results_deinit) struct symbol_results results = {};
    symbol_resolver_submit_addresses(resolver, addresses);
    if (!symbol_resolver_collect_results(resolver, &results, error))
        return false;
    AUTO_ARRAY ARRAY(char *) strings = {};
    array_push(&strings, string_copy("??"));
    array_for_each(text, &results.strings.strings)
        array_push(&strings, text_escape(*text));
    size_t next = 0;
    array_for_each(address, addresses) {
        printf("0x%0*" PRIx64 "\n", 2 * (int)results.summary.address_bytes, *address);
        size_t first = next++;
        while (next < results.rows.count && results.rows.items[next].inlined)
            next++;
        for (size_t i = next; i > first; i--)
            print_row(&results.rows.items[i - 1], strings.items);
    }
    array_for_each(text, &strings)
        free(*text);
    return fflush(stdout) == 0 ||
           fail(error, "cannot write to standard output: %s", strerror(errno));
}

bool print_as_addr2line(const struct symbolize_options *options, char *const *arguments,
                        size_t argument_count, struct error *error)
{
    struct module_query query = {.module = {.kind = MODULE_ELF, .owner_uid = get_effective_uid()},
                                 .path = options->executable,
                                 .build_id = "",
                                 .options = options,
                                 .as_addr2line = true};
    struct symbol_resolver *resolver = symbol_resolver_create(&query);
    AUTO_ARRAY address_array addresses = {};
    for (size_t i = 0; i < argument_count; i++)
        array_push(&addresses, parse_address(arguments[i]));
    /* If `argument_count` is 0, this batch is empty and reports an invalid file before standard
     * input is read. */
    bool ok = resolve_batch(resolver, &addresses, error);
    for (struct input input = {.ended = argument_count > 0}; ok && !input.ended;) {
        addresses.count = 0;
        read_batch(&input, &addresses);
        ok = resolve_batch(resolver, &addresses, error);
    }
    symbol_resolver_destroy(resolver);
    return ok;
}
