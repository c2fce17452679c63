#include "report/views/frame_plot.h"

#include <inttypes.h>

static constexpr int PLOT_ROWS = 8;
static constexpr int PLOT_MARGIN = 11;
static constexpr int PLOT_COLUMNS = 100;
/* Limits the vertical axis, so that one outlier does not flatten the other bars. */
static constexpr int PLOT_TOP_IN_BUDGETS = 4;

struct bar {
    uint64_t worst_ns;
    bool slow;
};

static void print_plot_row(struct output *output, const struct bar *bars, size_t count,
                           uint64_t top_ns, unsigned row)
{
    double step_ns = (double)top_ns / PLOT_ROWS, floor_ns = step_ns * (row - 1);
    while (count && (double)bars[count - 1].worst_ns <= floor_ns)
        count--;
    fprintf(output->file, "%7.1f%s |", step_ns * row / 1e6, row == PLOT_ROWS ? "ms" : "  ");
    for (const struct bar *bar = bars; bar < bars + count; bar++) {
        double filled = ((double)bar->worst_ns - floor_ns) / step_ns;
        const char *glyph = filled <= 0                                  ? " "
                            : row == PLOT_ROWS && bar->worst_ns > top_ns ? "^"
                            : filled < 0.5                               ? "."
                            : bar->slow                                  ? "#"
                                                                         : ":";
        output_write_coloured(output, bar->slow && filled > 0 ? COLOUR_RED : COLOUR_PLAIN, glyph);
    }
    fputc('\n', output->file);
}

void print_frame_plot(struct output *output, const struct frame_times *times)
{
    size_t available_width = output->columns - MIN(PLOT_MARGIN, output->columns - 1);
    size_t count = MIN(MIN(available_width, PLOT_COLUMNS), times->count);
    struct bar bars[PLOT_COLUMNS] = {};
    uint64_t selected_count = 0, first = 0, last = 0;
    array_for_each(frame, &times->all) {
        if (!frame->selected)
            continue;
        struct bar *bar = &bars[selected_count++ * count / times->count];
        bar->worst_ns = MAX(bar->worst_ns, frame->duration_ns);
        bar->slow |= frame->slow;
        last = (uint64_t)(frame - times->all.items) + 1;
        first = first ? first : last;
    }
    uint64_t usual_ns = MAX(times->budget_ns, times->median_ns);
    uint64_t top_ns = times->worst_ns / PLOT_TOP_IN_BUDGETS > usual_ns
                          ? usual_ns * PLOT_TOP_IN_BUDGETS
                          : times->worst_ns;
    for (unsigned row = PLOT_ROWS; row; row--)
        print_plot_row(output, bars, count, top_ns, row);
    AUTO_FREE char *start = string_format("frame %" PRIu64, first);
    fprintf(output->file, "%*s%s %*" PRIu64 "\n", PLOT_MARGIN, "", start,
            (int)subtract_saturating(count, strlen(start) + 1), last);
}
