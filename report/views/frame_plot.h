/* The text plot of --frames. */
#ifndef CSAMP_REPORT_VIEWS_FRAME_PLOT_H
#define CSAMP_REPORT_VIEWS_FRAME_PLOT_H

#include "report/format/output.h"
#include "report/model/frame_times.h"

/* Plots the selected frames. Each column shows the maximum duration of the frames that it covers.
 */
void print_frame_plot(struct output *output, const struct frame_times *times);

#endif
