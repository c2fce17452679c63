/* Reconciles the samples of a slow frame with its duration and with the kernel's counters. Internal
 * to report/analysis. */
#ifndef CSAMP_REPORT_ANALYSIS_FRAME_PARTS_H
#define CSAMP_REPORT_ANALYSIS_FRAME_PARTS_H

#include "report/analysis/frame_baseline.h"

/* Adjusts slow_frame->spent_ns, which holds the sampled times, and sets the unobserved time so that
 * they add up to the duration of `frame`. Also sets the kernel time and the page faults. */
void reconcile_frame_parts(const struct timed_frame *frame, const struct thread_baseline *typical,
                           struct slow_frame *slow_frame);

/* Returns what the extra CPU time of `slow_frame`, whose cause is CAUSE_CPU, was used for. */
enum cpu_time_kind classify_cpu_time(const struct slow_frame *slow_frame);

#endif
