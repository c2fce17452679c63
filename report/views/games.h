/* The views of frames, zones and counted calls. */
#ifndef CSAMP_REPORT_VIEWS_GAMES_H
#define CSAMP_REPORT_VIEWS_GAMES_H

#include "report/views/views.h"

report_writer write_frames, write_zones, write_zone, write_calls;

/* These fail if the profile or the selection has no data for the view. */
report_writer has_frames, has_zones, has_calls, check_zone;

#endif
