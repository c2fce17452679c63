/* The terminal browser's state and commands. Drawing is in draw.c. */
#ifndef CSAMP_REPORT_TUI_BROWSER_H
#define CSAMP_REPORT_TUI_BROWSER_H

#include "report/analysis/stalls.h"
#include "report/analysis/zones.h"
#include "report/views/report.h"

enum page_kind {
    PAGE_FUNCTIONS,
    PAGE_TREE,
    PAGE_CALLERS,
    PAGE_LINES,
    PAGE_THREADS,
    PAGE_ZONES,
    PAGE_FRAMES,
    PAGE_STALLS,
    TAB_COUNT,
    /* Pages that are pushed on top of a tab: */
    PAGE_FUNCTION = TAB_COUNT,
    PAGE_FRAME,
    PAGE_STALL,
    PAGE_ANNOTATION,
    PAGE_HELP,
};

/* A hash of names. Unlike an ID, it is stable when a growing profile is reloaded. */
typedef uint64_t row_key;

struct page {
    enum page_kind kind;
    row_key subject_key; /* the function's key, a stall's key, or the frame's number */
    row_key cursor_key;  /* 0 until the cursor is moved */
    size_t cursor, top;  /* row indexes */
};

/* The strings are unescaped profile text, owned by the model or by the page's content. */
struct row {
    row_key key;     /* 0 if the row cannot be selected */
    uint32_t id;     /* the node, thread or frame number */
    uint64_t weight; /* the length of its bar */
    uint32_t depth;
    char expander; /* in a tree: '+' if collapsed, '-' if expanded, ' ' for a leaf */
    bool heading;
    const char *numbers, *name, *detail;
    function_id function;
    bool is_source_line; /* also true if the line is unknown */
    string_id file;
    uint32_t line;
};

/* The rows of the current page. */
struct page_content {
    const char *numbers_heading, *name_heading;
    uint64_t full_bar_weight; /* the time of a full-length bar; 0 for no bars */
    ARRAY(struct row) rows;
    struct string_pool text;
};

/* The tree of a tab, cached until the selection changes. */
struct tree_view {
    const struct tree *tree; /* nullptr until first use */
    struct tree owned_tree;
    row_key *keys; /* by node */
};

struct expansion {
    row_key key;
    bool is_expanded;
};

struct browser {
    const struct request *request;
    struct model *model;
    struct selection selection;
    char *focus, *focus_name; /* the selection's pattern, and the function name that it matches */
    struct name_cache *names;

    struct page tabs[TAB_COUNT];
    ARRAY(struct page) page_stack; /* on top of the tab */
    struct page_content content;
    size_t columns; /* the width at which paragraphs wrap */
    enum page_kind tab;
    bool sort_by_total, has_frames, has_stalls;

    struct tree_view tree_views[TAB_COUNT];
    TABLE_KEYED_BEFORE(struct expansion,
                       is_expanded) expansions; /* nodes that the user has toggled */
    struct zone_tree zones;
    struct frame_times frames;
    slow_frame_array slow_frames;
    struct stall_list stalls;
    struct time_range stall_range; /* of the stall that the selection is limited to */

    char search[256];
    bool is_editing_search;
    struct error message; /* shown until the next key */
};

/* browser.c */

void browser_init(struct browser *browser, struct report *report, size_t columns);
void browser_deinit(struct browser *browser);

static inline struct page *browser_get_page(struct browser *browser)
{
    return browser->page_stack.count ? &array_get_last(&browser->page_stack)
                                     : &browser->tabs[browser->tab];
}

/* Returns the row at the cursor, or nullptr if no row is selectable. */
const struct row *browser_get_row(struct browser *browser);

/* Rebuilds the page's rows. The cursor stays on the same row, and that row on the same screen
 * line. */
void browser_rebuild_page(struct browser *browser);

void browser_reload_profile(struct browser *browser);

void browser_show_tab(struct browser *browser, enum page_kind tab);
void browser_open_page(struct browser *browser, enum page_kind kind, row_key subject_key);
void browser_move_cursor(struct browser *browser, ptrdiff_t rows);
void browser_navigate_in(struct browser *browser);
void browser_navigate_out(struct browser *browser);
void browser_activate_row(struct browser *browser);
void browser_focus_row(struct browser *browser);
void browser_select_all(struct browser *browser);
void browser_toggle_inlines(struct browser *browser);
/* Selects the next metric that was recorded. */
void browser_cycle_metric(struct browser *browser);
/* Switches between the entire recording and its last seconds. */
void browser_cycle_time_window(struct browser *browser);

/* Moves the cursor to the next match if `direction` is 1, or to the previous one if it is -1. If it
 * is 0, the search includes the cursor's row, and a tree selects the match with the most time. */
void browser_find_match(struct browser *browser, int direction);
bool browser_is_search_match(const struct browser *browser, const char *text);

/* annotation_page.c */

void build_annotation_page(struct browser *browser);
void browser_toggle_annotation(struct browser *browser);
void browser_move_to_next_hot_instruction(struct browser *browser);

/* page_rows.c */

void content_build_rows(struct browser *browser);
void content_deinit(struct page_content *content);
row_key hash_function_key(const struct model *model, function_id function);
row_key combine_keys(row_key outer, row_key inner);

/* The returned string is valid until content_deinit. */
PRINTF_LIKE(2)
const char *content_format_text(struct page_content *content, const char *format, ...);
void content_add_heading(struct page_content *content, const char *heading);
void content_add_paragraph(struct browser *browser, const char *text);
/* Adds and returns a row for `function`. `section` must be unique to each section of the page, so
 * that row keys are unique. */
struct row *content_add_function(struct browser *browser, function_id function, unsigned section);

/* Returns the function that the page is about. If it is not selected, adds a message and returns
 * 0. */
function_id content_find_subject(struct browser *browser);

/* Formats `weight` in its unit, or as a sample count if the profile has no clock. */
struct weight_text format_amount(const struct model *model, uint64_t weight);
const char *get_amount_heading(const struct model *model);

/* stall_pages.c */

void build_stalls_page(struct browser *browser);
void build_stall_page(struct browser *browser);
/* Returns the stall that the page or its current row is about, or nullptr. */
const struct stall *browser_get_stall(struct browser *browser);

/* text_pages.c */

/* Adds a section that lists `stack`, innermost function first, unless it is empty. */
void content_add_stack(struct browser *browser, const char *heading, const id_array *stack);

void build_frames_page(struct browser *browser);
void build_frame_page(struct browser *browser);
void build_help_page(struct browser *browser);

/* tree_view.c */

static inline bool page_is_tree(const struct page *page)
{
    return page->kind == PAGE_TREE || page->kind == PAGE_CALLERS || page->kind == PAGE_ZONES;
}

void build_tree_page(struct browser *browser);
void tree_view_invalidate_all(struct browser *browser);

/* The following functions operate on the current page's tree. */

void tree_view_set_expanded(struct browser *browser, node_id node, bool is_expanded);
/* Expands the ancestors of `node`, and moves the cursor to it. */
void tree_view_select_node(struct browser *browser, node_id node);
/* `direction` is as for browser_find_match. Returns 0 if no node matches. */
node_id tree_view_find_match(struct browser *browser, node_id from, int direction);
/* Returns the names from the root to `node`, truncated at the start to fit `columns`. The caller
 * frees the result. */
char *tree_view_format_path(struct browser *browser, node_id node, size_t columns);

#endif
