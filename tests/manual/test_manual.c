/* The manual against the binary. */
#include "journal/schema.h"
#include "support/harness.h"

#define PAGES "$SOURCE_DIR/README.md $SOURCE_DIR/docs/*.md"

static GStrv lines_of(const char *text) {
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    return keep(g_strsplit(trimmed, "\n", -1), (GDestroyNotify)g_strfreev);
}

static GStrv commands(void) {
    return lines_of(shell_ok("kerntap --help | sed -n 's/^  \\([a-z]*\\)  .*/\\1/p'").out);
}

static GStrv options_of(const char *command) {
    return lines_of(shell_ok("kerntap %s --help | grep -E '^ +-' | grep -oE -- '--[a-z-]+'", command).out);
}

TEST(every_option_is_in_the_manual) {
    const char *manual = shell_ok("cat " PAGES).out;
    assert_true(g_strv_length(commands()) >= 9);
    for (char **command = commands(); *command; command++)
        for (char **option = options_of(*command); *option; option++)
            if (!strstr(manual, *option))
                fail_msg("no page mentions `kerntap %s %s`", *command, *option);
}

/* A command's options end at its first operand that is no option's value, which may be a program with its own. */
TEST(every_option_in_an_example_exists) {
    size_t count = 0;
    for (char **command = commands(); *command; command++) {
        const GStrv known = options_of(*command);
        const char *used = shell("grep -ohE 'kerntap %s( -[-a-z]+([ =][^- `][^ `]*)?)+' " PAGES
                                 " | grep -oE -- ' --[a-z-]+' | tr -d ' ' | sort -u",
                                 *command)
                               .out;
        for (char **option = lines_of(used); *option; option++, count++)
            if (!g_strv_contains((const char *const *)known, *option))
                fail_msg("the manual has `kerntap %s %s`", *command, *option);
    }
    assert_true(count >= 10);
}

static bool has_anchor(const char *page, const char *anchor) {
    const char *anchors = shell_ok("sed -n 's/^#\\+ //p' '%s' | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\\n-'", page).out;
    return g_strv_contains((const char *const *)lines_of(anchors), anchor);
}

TEST(links_lead_somewhere) {
    for (char **line = lines_of(shell_ok("grep -oHE '\\]\\([^):]+\\)' " PAGES).out); *line; line++) {
        g_auto(GStrv) parts = g_regex_split_simple(":\\]\\(|[#)]", *line, 0, 0); /* page, target, anchor */
        g_autofree char *folder = g_path_get_dirname(parts[0]);
        g_autofree char *target = *parts[1] ? g_build_filename(folder, parts[1], NULL) : g_strdup(parts[0]);
        if (!g_file_test(target, G_FILE_TEST_EXISTS) || (*parts[2] && !has_anchor(target, parts[2])))
            fail_msg("broken link: %s", *line);
    }
}

TEST(the_format_page_lists_every_table) {
    const char *page = shell_ok("cat $SOURCE_DIR/docs/format.md").out;
    for (unsigned id = 0; id < SCHEMA_MAX_TABLES; id++) {
        g_autofree char *row = schema_find(id) ? g_strdup_printf("| %u | `%s` |", id, schema_find(id)->name) : NULL;
        if (row)
            assert_contains(page, row);
    }
}
