#include "report/tui/browser.h"

#include "report/analysis/notes.h"
#include "symbolize/driver/name_cache.h"

#define REGEX_METACHARACTERS "\\.[()*+?{|^$"

static void show_first_note(struct browser *browser)
{
    CLEANUP(notes_deinit) note_array notes = {};
    if (!model_is_live(browser->model))
        model_collect_file_errors(browser->model, &notes);
    model_collect_notes(browser->model, &notes);
    if (notes.count)
        error_set(&browser->message, "Note (? for all): %s", notes.items[0]);
}

void browser_init(struct browser *browser, struct report *report, size_t columns)
{
    *browser = (struct browser){.request = report->request,
                                .model = &report->model,
                                .selection = report->request->selection,
                                .sort_by_total = report->request->selection.sort == SORT_TOTAL,
                                .names = name_cache_create(),
                                .columns = columns};
    for (enum page_kind tab = 0; tab < TAB_COUNT; tab++)
        browser->tabs[tab].kind = tab;
    show_first_note(browser);
    browser_rebuild_page(browser);
}

static void invalidate_caches(struct browser *browser)
{
    tree_view_invalidate_all(browser);
    frame_times_deinit(&browser->frames);
    slow_frames_deinit(&browser->slow_frames);
    browser->frames = (struct frame_times){};
    browser->slow_frames = (slow_frame_array){};
    browser->has_frames = false;
    stall_list_deinit(&browser->stalls);
    browser->has_stalls = false;
}

void browser_deinit(struct browser *browser)
{
    invalidate_caches(browser);
    content_deinit(&browser->content);
    name_cache_destroy(browser->names);
    table_deinit(&browser->expansions);
    free(browser->page_stack.items);
    free(browser->focus);
    free(browser->focus_name);
}

const struct row *browser_get_row(struct browser *browser)
{
    size_t cursor = browser_get_page(browser)->cursor;
    const struct row *rows = browser->content.rows.items;
    return cursor < browser->content.rows.count && rows[cursor].key ? &rows[cursor] : nullptr;
}

/* Moves the cursor to the selectable row nearest to `target_index`, searching first in the
 * direction of `step`. */
static void set_cursor(struct browser *browser, ptrdiff_t target_index, ptrdiff_t step)
{
    ptrdiff_t count = (ptrdiff_t)browser->content.rows.count;
    target_index = MAX(0, MIN(target_index, count - 1));
    browser_get_page(browser)->cursor = (size_t)target_index;
    for (int pass = 0; pass < 2; pass++, step = -step)
        for (ptrdiff_t index = target_index; index >= 0 && index < count; index += step)
            if (browser->content.rows.items[index].key) {
                browser_get_page(browser)->cursor = (size_t)index;
                return;
            }
}

void browser_rebuild_page(struct browser *browser)
{
    struct page *page = browser_get_page(browser);
    size_t line = subtract_saturating(page->cursor, page->top);
    content_build_rows(browser);
    ptrdiff_t target_index = page->cursor_key ? (ptrdiff_t)page->cursor : 0;
    array_for_each(row, &browser->content.rows)
        if (row->key && row->key == page->cursor_key) {
            target_index = row - browser->content.rows.items;
            break;
        }
    set_cursor(browser, target_index, 1);
    /* A page that is scrolled to the top stays there, unless the cursor leaves the screen. */
    if (page->top)
        page->top = subtract_saturating(page->cursor, line);
}

static void save_cursor(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    struct page *page = browser_get_page(browser);
    if (row && page_is_tree(page))
        tree_view_select_node(browser, row->id);
    else if (row)
        page->cursor_key = row->key;
}

void browser_move_cursor(struct browser *browser, ptrdiff_t rows)
{
    set_cursor(browser, (ptrdiff_t)browser_get_page(browser)->cursor + rows, rows < 0 ? -1 : 1);
    save_cursor(browser);
}

void browser_reload_profile(struct browser *browser)
{
    const text_array *paths = &browser->request->paths;
    struct symbolize_options names = browser->request->names;
    names.cache = browser->names;
    names.quiet = true;
    CLEANUP(model_deinit) struct model spare_model;
    if (!model_load(&spare_model, paths->items, paths->count, &names, &browser->message) ||
        !model_apply_selection(&spare_model, &browser->selection, &browser->message))
        return;
    struct model reloaded = spare_model;
    spare_model = *browser->model;
    *browser->model = reloaded;
    invalidate_caches(browser);
    if (!model_is_live(browser->model))
        show_first_note(browser);
    browser_rebuild_page(browser);
}

void browser_show_tab(struct browser *browser, enum page_kind tab)
{
    browser->page_stack.count = 0;
    browser->tab = tab;
    browser_rebuild_page(browser);
}

void browser_open_page(struct browser *browser, enum page_kind kind, row_key subject_key)
{
    save_cursor(browser);
    array_push(&browser->page_stack, (struct page){.kind = kind, .subject_key = subject_key});
    browser_rebuild_page(browser);
}

void browser_activate_row(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    const struct page *page = browser_get_page(browser);
    if (!row)
        return;
    if (row->function) {
        row_key key = hash_function_key(browser->model, row->function);
        if (key != page->subject_key)
            browser_open_page(browser, PAGE_FUNCTION, key);
    } else if (page->kind == PAGE_ANNOTATION) {
        browser_move_to_next_hot_instruction(browser);
    } else if (page->kind == PAGE_FRAMES && row->id) {
        browser_open_page(browser, PAGE_FRAME, row->id);
    } else if (page->kind == PAGE_STALLS) {
        browser_open_page(browser, PAGE_STALL, row->key);
    } else if (page->kind == PAGE_THREADS) {
        browser_focus_row(browser);
    } else if (page_is_tree(page)) {
        tree_view_set_expanded(browser, row->id, row->expander == '+');
        browser_rebuild_page(browser);
    }
}

void browser_navigate_in(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    if (!page_is_tree(browser_get_page(browser))) {
        browser_activate_row(browser);
    } else if (row && row->expander != ' ') {
        tree_view_select_node(
            browser, browser->tree_views[browser->tab].tree->nodes.items[row->id].first_child);
        browser_rebuild_page(browser);
    }
}

void browser_navigate_out(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    if (browser->page_stack.count) {
        browser->page_stack.count--;
    } else if (row && page_is_tree(browser_get_page(browser))) {
        node_id parent = browser->tree_views[browser->tab].tree->nodes.items[row->id].parent;
        tree_view_select_node(browser, parent ? parent : row->id);
        tree_view_set_expanded(browser, parent ? parent : row->id, false);
    }
    browser_rebuild_page(browser);
}

static void apply_selection(struct browser *browser, struct selection selection)
{
    if (model_apply_selection(browser->model, &selection, &browser->message))
        browser->selection = selection;
    invalidate_caches(browser);
    browser_rebuild_page(browser);
}

/* Returns a regular expression that matches exactly `name`. The caller frees it. */
static char *create_exact_pattern(const char *name)
{
    char *pattern = allocate(2 * strlen(name) + sizeof "^$", 1), *next = pattern;
    *next++ = '^';
    for (; *name; *next++ = *name++)
        if (strchr(REGEX_METACHARACTERS, *name))
            *next++ = '\\';
    *next = '$';
    return pattern;
}

void browser_focus_row(struct browser *browser)
{
    const struct row *row = browser_get_row(browser);
    const struct page *page = browser_get_page(browser);
    struct selection selection = browser->selection;
    const struct stall *stall = browser_get_stall(browser);
    save_cursor(browser);
    if (stall) {
        browser->stall_range =
            (struct time_range){stall->start_ns, stall->start_ns + stall->duration_ns,
                                browser->model->profile.threads.items[stall->thread].recording};
        selection.ranges = (time_range_array){.items = &browser->stall_range, .count = 1};
        selection.use_ranges = true;
        selection.slow_frames = false;
        selection.frame_number = 0;
        selection.last_ns = 0;
        selection.only_thread = stall->thread;
        selection.time = TIME_WALL;
    } else if (page->kind == PAGE_FRAME || (row && row->id && page->kind == PAGE_FRAMES)) {
        selection.frame_number = page->kind == PAGE_FRAME ? (uint32_t)page->subject_key : row->id;
        selection.slow_frames = false;
    } else if (row && page->kind == PAGE_THREADS) {
        selection.only_thread = row->id;
    } else if (row && row->function) {
        free(browser->focus);
        free(browser->focus_name);
        browser->focus_name = string_copy(model_get_function_name(browser->model, row->function));
        browser->focus = create_exact_pattern(browser->focus_name);
        browser->selection.focus = browser->focus;
        apply_selection(browser, browser->selection);
        return;
    } else {
        return;
    }
    browser->page_stack.count = 0;
    browser->tab = PAGE_FUNCTIONS;
    browser->tabs[PAGE_FUNCTIONS] = (struct page){.kind = PAGE_FUNCTIONS};
    apply_selection(browser, selection);
}

void browser_select_all(struct browser *browser)
{
    struct selection selection = browser->request->selection;
    selection.inlines = browser->selection.inlines;
    selection.metric = browser->selection.metric;
    apply_selection(browser, selection);
}

void browser_toggle_inlines(struct browser *browser)
{
    struct selection selection = browser->selection;
    selection.inlines = !selection.inlines;
    apply_selection(browser, selection);
}

void browser_cycle_metric(struct browser *browser)
{
    struct selection selection = browser->selection;
    do
        selection.metric = (selection.metric + 1) % METRIC_COUNT;
    while (model_find_recording_without(browser->model, selection.metric));
    if (selection.metric == browser->selection.metric)
        error_set(&browser->message, "No other metric; record with --heap or --page-faults");
    else
        apply_selection(browser, selection);
}

void browser_cycle_time_window(struct browser *browser)
{
    constexpr uint64_t SHORT_WINDOW_NS = 5 * NS_PER_SECOND;
    constexpr uint64_t LONG_WINDOW_NS = 30 * NS_PER_SECOND;
    struct selection selection = browser->selection;
    if (!browser->model->has_clock)
        return;
    if (selection.last_ns < SHORT_WINDOW_NS)
        selection.last_ns = SHORT_WINDOW_NS;
    else
        selection.last_ns = selection.last_ns < LONG_WINDOW_NS ? LONG_WINDOW_NS : 0;
    apply_selection(browser, selection);
}

bool browser_is_search_match(const struct browser *browser, const char *text)
{
    return *browser->search && text && strcasestr(text, browser->search);
}

static bool find_row(struct browser *browser, int direction)
{
    struct page *page = browser_get_page(browser);
    size_t count = browser->content.rows.count;
    for (size_t attempt = 0; attempt < count; attempt++) {
        size_t offset = direction < 0 ? count - 1 - attempt : attempt + (size_t)direction;
        size_t index = (page->cursor + offset) % count;
        const struct row *row = &browser->content.rows.items[index];
        if (row->key && (browser_is_search_match(browser, row->name) ||
                         browser_is_search_match(browser, row->detail))) {
            page->cursor = index;
            page->cursor_key = row->key;
            return true;
        }
    }
    return false;
}

static bool find_node(struct browser *browser, int direction)
{
    const struct row *row = browser_get_row(browser);
    node_id found = row ? tree_view_find_match(browser, row->id, direction) : 0;
    if (found) {
        tree_view_select_node(browser, found);
        browser_rebuild_page(browser);
    }
    return found;
}

void browser_find_match(struct browser *browser, int direction)
{
    if (*browser->search &&
        !(page_is_tree(browser_get_page(browser)) ? find_node : find_row)(browser, direction))
        error_set(&browser->message, "No match for '%s'", browser->search);
}
