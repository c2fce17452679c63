#include "report/format/progress.h"

#include "common/os/os.h"
#include "report/model/model.h"
#include "report/system/system.h"

static constexpr uint64_t INITIAL_DELAY_NS = 300 * NS_PER_MS;
static constexpr uint64_t REFRESH_NS = 100 * NS_PER_MS;
static constexpr int LINE_COLUMNS = 36;

static uint64_t next_ns;
static bool is_visible;

/* Returns the cursor to column 0, so that a later message overwrites the line. */
static void show_line(const char *line)
{
    fprintf(stderr, "%-*s\r", LINE_COLUMNS, line);
    is_visible = *line;
}

static void show_progress(const char *operation, uint64_t completed_count, uint64_t total_count)
{
    /* An operation of unknown size reports only once, so it is shown without delay. */
    uint64_t now_ns = get_monotonic_ns();
    if (total_count && now_ns < next_ns)
        return;
    next_ns = MAX(next_ns, now_ns + REFRESH_NS);
    AUTO_FREE char *line = total_count
                               ? string_format("%s: %s, %u%%", program_name, operation,
                                               (unsigned)(100 * completed_count / total_count))
                               : string_format("%s: %s", program_name, operation);
    show_line(line);
}

void progress_begin(void)
{
    next_ns = get_monotonic_ns() + INITIAL_DELAY_NS;
    if (get_terminal_width(stderr))
        model_progress_callback = show_progress;
}

void progress_end(void)
{
    model_progress_callback = nullptr;
    if (is_visible)
        show_line("");
}
