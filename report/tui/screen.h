/* Terminal setup, input, drawing and restoration. */
#ifndef CSAMP_REPORT_TUI_SCREEN_H
#define CSAMP_REPORT_TUI_SCREEN_H

#include "report/tui/browser.h"

#define NCURSES_WIDECHAR 1
#define NCURSES_NOMACROS
#include <curses.h>

/* terminal.c */

/* After this call, the terminal is restored on exit and on fatal signals other than SIGKILL. */
[[nodiscard]] bool terminal_init(struct error *error);
void terminal_deinit(void);

constexpr int NO_KEY = 0;
constexpr int TERMINAL_HANGUP = -1;
/* Maps a curses KEY_ code above the range of Unicode code points. */
#define FUNCTION_KEY(code) (0x200000 + (code))

/* Returns a character, a FUNCTION_KEY value, NO_KEY or TERMINAL_HANGUP. */
int terminal_read_key(int timeout_ms);

/* Calls `callback` with stderr redirected to /dev/null, so that warnings do not corrupt the
 * screen. */
void terminal_run_without_stderr(void (*callback)(struct browser *), struct browser *browser);

/* draw.c */

void draw_init(bool use_colour);
void draw_screen(struct browser *browser);
size_t get_visible_row_count(void);

#endif
