#include "tests/fuzz/reports.h"

#include "common/os/user_files.h"
#include "report/views/report.h"
#include "symbolize/core/symbol_resolver.h"

#include <fcntl.h>
#include <getopt.h>

int report_main(int argc, char **argv);

/* Some exports grow with the duration stored in the file. They stop when this buffer is full. */
#define OUTPUT_BYTES (256 << 10)

static const char *profile_path;

/* These replace the symbolizer's functions: no binary is found, and every source path opens the
 * profile itself. */

struct symbol_resolver *symbol_resolver_create(const struct module_query *query)
{
    (void)query;
    return allocate(1, 1);
}

void symbol_resolver_destroy(struct symbol_resolver *source)
{
    free(source);
}

void symbol_resolver_submit_addresses(struct symbol_resolver *source,
                                      const address_array *addresses)
{
    (void)source;
    (void)addresses;
}

void symbol_resolver_submit_request(struct symbol_resolver *, enum resolver_request,
                                    const address_array *)
{
}

bool symbol_resolver_collect_results(struct symbol_resolver *source,
                                     struct symbol_results *symbol_results, struct error *error)
{
    (void)source;
    (void)symbol_results;
    return fail(error, "there is no binary");
}

int open_as_user(uid_t user, const char *path, int extra_flags)
{
    (void)user;
    (void)path;
    return open(profile_path, O_RDONLY | (extra_flags & ~O_NOFOLLOW));
}

static const struct view *choose_view(uint8_t choice)
{
    size_t count = 1;
    while (views[count].option)
        count++;
    return views[choice % count].flags & VIEW_INTERACTIVE ? views : &views[choice % count];
}

static const struct format *choose_format(uint8_t choice)
{
    size_t count = 1;
    while (formats[count].name)
        count++;
    return &formats[choice % count];
}

void run_report(const uint8_t choices[CHOICE_BYTES], const void *bytes, size_t size)
{
    static const char *const options[] = {
        "--inline",  "--cpu",      "--thread=main", "--from=0.002",
        "--to=0.5",  "--focus=a",  "--ignore=b",    "--slow-frames",
        "--frame=2", "--budget=1", "--top=0",       "--fail-over=1%",
    };
    const struct view *view = choose_view(choices[0]);
    const struct format *format = choose_format(choices[1]);
    unsigned chosen = choices[2] | choices[3] << 8;
    profile_path = write_memory_file(bytes, size);

    const char *first[] = {"csamp-report", "--format", format->name, profile_path};
    AUTO_ARRAY text_array arguments = {};
    array_append(&arguments, first, COUNT_OF(first));
    AUTO_FREE char *view_option = string_format("--%s", view->option);
    if (!format->export || (format->compares && view->flags & VIEW_COMPARES)) {
        array_push(&arguments, view_option);
        if (view->argument)
            array_push(&arguments, view->flags & VIEW_COMPARES ? profile_path : "update");
    }
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (chosen >> i & 1)
            array_push(&arguments, options[i]);
    enum metric metric = (chosen >> (COUNT_OF(options) + 1)) % METRIC_COUNT;
    if (metric != METRIC_TIME)
        array_push(&arguments, get_metric_option(metric));
    if (chosen >> COUNT_OF(options) & 1)
        array_push(&arguments, profile_path);
    optind = 0;
    static char output[OUTPUT_BYTES];
    FILE *saved_stdout = stdout;
    stdout = fmemopen(output, sizeof output, "w");
    report_main((int)arguments.count, (char **)arguments.items);
    fclose(stdout);
    stdout = saved_stdout;
}
