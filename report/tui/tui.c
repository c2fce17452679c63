/* The browser's event loop: drawing, key handling, and reloading a live recording. */
#include "report/tui/tui.h"

#include "report/tui/screen.h"

#include <limits.h>
#include <wchar.h>
#include <wctype.h>

constexpr int ESCAPE = 27;
constexpr int DELETE = 127;
#define CONTROL(letter) ((letter) - '@')
/* The reload interval is at least this multiple of the reload time, which limits the CPU time taken
 * from the target. */
constexpr int RELOAD_INTERVAL_FACTOR = 4;
/* The wait for a key needs a timeout, because SIGWINCH may arrive just before it starts. */
constexpr int IDLE_TIMEOUT_MS = 1000;

static void handle_search_key(struct browser *browser, int key)
{
    size_t length = strlen(browser->search);
    if (key == '\n' || key == FUNCTION_KEY(KEY_ENTER)) {
        browser->is_editing_search = false;
        browser_find_match(browser, 0);
    } else if (key == ESCAPE) {
        browser->is_editing_search = false;
        length = 0;
    } else if (key == DELETE || key == '\b' || key == FUNCTION_KEY(KEY_BACKSPACE)) {
        /* Removes the UTF-8 continuation bytes, and then the leading byte. */
        while (length && (browser->search[length - 1] & 0xc0) == 0x80)
            length--;
        if (length)
            length--;
    } else if (iswprint((wint_t)key) && length + MB_LEN_MAX < sizeof browser->search) {
        length += wcrtomb(browser->search + length, (wchar_t)key, nullptr);
    }
    browser->search[length] = '\0';
}

/* Maps a function key to the character with the same binding. Returns other keys unchanged. */
static int normalize_key(int key)
{
    static const int aliases[][2] = {
        {KEY_UP, 'k'},   {KEY_DOWN, 'j'},   {KEY_LEFT, 'h'},           {KEY_RIGHT, 'l'},
        {KEY_HOME, 'g'}, {KEY_END, 'G'},    {KEY_PPAGE, CONTROL('B')}, {KEY_NPAGE, CONTROL('F')},
        {KEY_F(1), '?'}, {KEY_ENTER, '\n'}, {KEY_BACKSPACE, 'h'},
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (key == FUNCTION_KEY(aliases[i][0]))
            return aliases[i][1];
    return key;
}

static ptrdiff_t get_row_delta(const struct browser *browser, int key)
{
    switch (key) {
    case 'j':
        return 1;
    case 'k':
        return -1;
    case CONTROL('F'):
        return (ptrdiff_t)get_visible_row_count();
    case CONTROL('B'):
        return -(ptrdiff_t)get_visible_row_count();
    case 'G':
        return (ptrdiff_t)browser->content.rows.count;
    case 'g':
        return -(ptrdiff_t)browser->content.rows.count;
    default:
        return 0;
    }
}

static void toggle_node(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    if (!row || !row->expander)
        return;
    tree_view_select_node(browser, row->id);
    tree_view_set_expanded(browser, row->id, row->expander == '+');
    browser_rebuild_page(browser);
}

static void toggle_sort_order(struct browser *browser)
{
    browser->sort_by_total = !browser->sort_by_total;
    browser->tabs[PAGE_FUNCTIONS] = (struct page){.kind = PAGE_FUNCTIONS};
    browser_show_tab(browser, PAGE_FUNCTIONS);
}

static void toggle_help(struct browser *browser)
{
    if (browser_get_page(browser)->kind == PAGE_HELP)
        browser_navigate_out(browser);
    else
        browser_open_page(browser, PAGE_HELP, 0);
}

static void begin_search(struct browser *browser)
{
    browser->is_editing_search = true;
    *browser->search = '\0';
}

static void handle_escape(struct browser *browser)
{
    if (browser->page_stack.count)
        browser_navigate_out(browser);
    else
        *browser->search = '\0';
}

static void handle_command_key(struct browser *browser, int key)
{
    static const struct {
        int key;
        void (*handler)(struct browser *);
    } bindings[] = {
        {'l', browser_navigate_in},       {'h', browser_navigate_out},
        {'\n', browser_activate_row},     {' ', toggle_node},
        {'s', toggle_sort_order},         {'f', browser_focus_row},
        {'a', browser_select_all},        {'?', toggle_help},
        {'i', browser_toggle_inlines},    {'/', begin_search},
        {ESCAPE, handle_escape},          {'d', browser_toggle_annotation},
        {'w', browser_cycle_time_window}, {'m', browser_cycle_metric},
    };
    for (size_t i = 0; i < COUNT_OF(bindings); i++)
        if (key == bindings[i].key)
            bindings[i].handler(browser);
    if (get_row_delta(browser, key))
        browser_move_cursor(browser, get_row_delta(browser, key));
    else if (key >= '1' && key < '1' + TAB_COUNT)
        browser_show_tab(browser, (enum page_kind)(key - '1'));
    else if (key == '\t' || key == FUNCTION_KEY(KEY_BTAB))
        browser_show_tab(browser, (browser->tab + (key == '\t' ? 1 : TAB_COUNT - 1)) % TAB_COUNT);
    else if (key == 'n' || key == 'N')
        browser_find_match(browser, key == 'n' ? 1 : -1);
    else if (key == CONTROL('L'))
        clearok(curscr, true);
}

/* Returns false if the browser should exit. */
static bool handle_key(struct browser *browser, int key)
{
    if (key == TERMINAL_HANGUP || (key == 'q' && !browser->is_editing_search))
        return false;
    if (key == NO_KEY || key == FUNCTION_KEY(KEY_RESIZE))
        return true;
    *browser->message.message = '\0';
    if (browser->is_editing_search)
        handle_search_key(browser, key);
    else
        handle_command_key(browser, normalize_key(key));
    return true;
}

static void run_event_loop(struct browser *browser)
{
    uint64_t reload_ns = get_monotonic_ns() + NS_PER_SECOND;
    for (;;) {
        uint64_t now_ns = get_monotonic_ns();
        if (model_is_live(browser->model) && now_ns >= reload_ns) {
            terminal_run_without_stderr(browser_reload_profile, browser);
            reload_ns =
                now_ns + MAX(NS_PER_SECOND, RELOAD_INTERVAL_FACTOR * (get_monotonic_ns() - now_ns));
            now_ns = get_monotonic_ns();
        }
        if (browser->columns != (size_t)COLS) {
            browser->columns = (size_t)COLS;
            browser_rebuild_page(browser);
        }
        draw_screen(browser);
        int timeout_ms = (int)(subtract_saturating(reload_ns, now_ns) / NS_PER_MS) + 1;
        if (!handle_key(browser, terminal_read_key(
                                     model_is_live(browser->model) ? timeout_ms : IDLE_TIMEOUT_MS)))
            return;
    }
}

bool run_tui(struct report *report, struct error *error)
{
    if (report->request->output_path || report->request->format != formats)
        return fail(error, "--tui cannot be combined with -o or --format");
    if (!terminal_init(error))
        return false;
    draw_init(report->output.colour);
    CLEANUP(browser_deinit) struct browser browser;
    browser_init(&browser, report, (size_t)COLS);
    run_event_loop(&browser);
    terminal_deinit();
    return true;
}
