#include "report/tui/tui.h"

bool run_tui(struct report *, struct error *error)
{
    return fail(error,
                "--tui needs ncurses, which is not in the Windows build; use --format html, or "
                "open the profile on Linux");
}
