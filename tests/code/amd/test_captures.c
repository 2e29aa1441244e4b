/* Real captures from tinygrad (MIT licence), with what tinygrad's and AMD's decoders made of them. */
#include "code/amd/thread_trace.h"
#include "support/harness.h"

#include <inttypes.h>

static const char *capture(const char *name) {
    return shared_path(keep(g_strconcat("data/amd-thread-trace/", name, NULL), g_free));
}

static json_object *annotate(const char *run) {
    assert_lacks(shell_ok("kerntap import -f '%s'", capture(run)).err, "warning");
    json_object *result = shell_json("kerntap annotate --format json");
    assert_int_equal(length_at(result, "/warnings"), 0);
    return result;
}

TEST(gemm_has_1024_waves_on_every_chip) {
    static const char *const runs[] = {"gfx950/gemm_run_0", "gfx1100/gemm_run_0", "gfx1200/gemm_run_0"};
    for (size_t i = 0; i < G_N_ELEMENTS(runs); i++) {
        json_object *result = annotate(runs[i]);
        assert_int_equal(length_at(result, "/kernels"), 1);
        assert_string_equal(text_at(result, "/kernels/0/name"), "r_32_32_16_2");
        assert_int_equal(number_at(result, "/kernels/0/waves"), 1024);
    }
}

TEST(plus_on_gfx1200_has_the_times_of_amds_decoder) {
    static const unsigned times[] = {28178, 28179, 28180, 28181, 28182, 29882, 29883,
                                     29884, 29885, 30966, 30983, 30985, 30992, 30993};
    json_object *instructions = json_at(annotate("gfx1200/plus_run_0"), "/kernels/0/instructions");
    assert_int_equal(json_object_array_length(instructions), G_N_ELEMENTS(times));
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
        assert_int_equal(number_at(json_object_array_get_idx(instructions, i), "/first_cycle"), times[i]);
}

/* There is no reference for gfx9. But this kernel's one branch is never taken, so each wave runs all of it once. */
TEST(gemm_on_gfx950_runs_each_instruction_once_for_each_wave) {
    json_object *kernel = json_at(annotate("gfx950/gemm_run_0"), "/kernels/0");
    assert_int_equal(number_at(kernel, "/traced_waves"), 4);
    assert_int_equal(length_at(kernel, "/instructions"), 58);
    for (size_t i = 0; i < 58; i++)
        assert_int_equal(number_at(json_object_array_get_idx(json_at(kernel, "/instructions"), i), "/count"), 4);
}

/* As in the reference files, s_endpgm has the time of the wave's end. */
static void print_hit(void *text, const struct trace_step *step, unsigned slot, uint64_t cycle, uint64_t stall_cycles) {
    static uint64_t end_latency;
    if (step->instruction.kind == AMD_END) {
        cycle += step->latency_cycles - (step->hits > 1 ? end_latency : 0);
        end_latency = step->latency_cycles;
    }
    g_string_append_printf(text, "%" PRIu64 ",%u,0x%" PRIx64 "\n", cycle + stall_cycles, slot, step->address);
}

static GBytes *read_beside(const char *folder, const char *name, const char *suffix) {
    g_autofree char *path = g_strdup_printf("%s/%.*s%s", folder, (int)strcspn(name, "."), name, suffix);
    char *data;
    size_t size;
    return g_file_get_contents(path, &data, &size, NULL)
               ? keep(g_bytes_new_take(data, size), (GDestroyNotify)g_bytes_unref)
               : NULL;
}

/* Gives the number of instructions compared. */
static size_t compare_with_reference(const char *folder, json_object *entry) {
    GBytes *reference = read_beside(folder, text_at(entry, "/trace"), ".tinygrad.csv");
    if (!reference)
        return 0;
    GBytes *trace = read_beside(folder, text_at(entry, "/trace"), ".att");
    g_autofree char *path = g_build_filename(folder, text_at(entry, "/code_object"), NULL);
    OWNED(elf_file) object = elf_file_open(path, NULL);
    OWNED(trace_profile) profile = trace_profile_new();
    g_autoptr(GString) hits = g_string_new("time,wave,vaddr\n");
    const struct loaded_code code = {object, (uint64_t)number_at(entry, "/load_base")};
    trace_decode(profile, &(struct trace_input){cursor_over(g_bytes_get_data(trace, NULL), g_bytes_get_size(trace)),
                                                &code, 1, 1, .on_hit = print_hit, .context = hits});
    assert_string_equal(hits->str, g_bytes_get_data(reference, NULL));
    return (size_t)number_at(entry, "/mapped_insts");
}

TEST(every_instruction_has_the_references_address_wave_and_time) {
    g_auto(GStrv) folders = g_strsplit(shell_ok("ls -d '%s'/gfx1*/*", capture(".")).out, "\n", -1);
    size_t compared = 0;
    for (char **folder = folders; **folder; folder++) {
        json_object *manifest = shell_json("cat '%s/manifest.json'", *folder);
        for (size_t i = 0; i < json_object_array_length(manifest); i++)
            compared += compare_with_reference(*folder, json_object_array_get_idx(manifest, i));
    }
    print_message("%zu instructions compared\n", compared);
    assert_true(compared > 2000);
}

static void print_place(void *text, const struct trace_step *step, unsigned slot, uint64_t cycle G_GNUC_UNUSED,
                        uint64_t stall_cycles G_GNUC_UNUSED) {
    g_string_append_printf(text, "%u,0x%" PRIx64 "\n", slot, step->address);
}

TEST(every_cut_of_a_trace_decodes_to_the_start_of_the_whole) {
    static const char *const runs[] = {"gfx950/gemm_run_0", "gfx1100/gemm_run_0", "gfx1200/gemm_run_0"};
    for (size_t i = 0; i < G_N_ELEMENTS(runs); i++) {
        GBytes *trace = read_beside(capture(runs[i]), "exec1_se0", ".att");
        g_autofree char *path = g_build_filename(capture(runs[i]), "kern0.co", NULL);
        OWNED(elf_file) object = elf_file_open(path, NULL);
        const double base = number_at(shell_json("cat '%s/manifest.json'", capture(runs[i])), "/0/load_base");
        g_autoptr(GString) whole = NULL;
        for (size_t size = g_bytes_get_size(trace); size > 7; size -= 7) {
            OWNED(trace_profile) profile = trace_profile_new();
            g_autoptr(GString) hits = g_string_new(NULL);
            const struct trace_summary summary =
                trace_decode(profile, &(struct trace_input){cursor_over(g_bytes_get_data(trace, NULL), size),
                                                            &(struct loaded_code){object, (uint64_t)base}, 1, 1,
                                                            .on_hit = print_place, .context = hits});
            whole = whole ?: g_string_new(hits->str);
            assert_true(whole->len && g_str_has_prefix(whole->str, hits->str));
            assert_int_equal(summary.damage_offset, 0);
        }
    }
}
