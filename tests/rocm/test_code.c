#include "rocm/machine.h"

static uint64_t address_at(json_object *root, const char *pointer) {
    return g_ascii_strtoull(text_at(root, pointer), NULL, 16);
}

TEST(a_recording_has_each_object_with_its_kernels_and_its_bytes) {
    machine_use("gfx90a");
    shell_ok("kerntap record gpu start queue load=k.co unload load-memory=k.co");
    json_object *code = shell_json("kerntap code --format json");
    json_object *file = json_at(shell_json("kerntap code k.co --format json"), "/objects/0");
    assert_int_equal(length_at(code, "/objects"), 2);
    assert_contains(text_at(code, "/objects/0/uri"), "file://");
    assert_string_equal(text_at(code, "/objects/0/storage"), "file");
    assert_string_equal(text_at(code, "/objects/1/storage"), "memory");
    assert_true(address_at(code, "/objects/1/storage_base") != 0);
    assert_true(number_at(code, "/objects/0/unload_ns") < number_at(code, "/objects/1/load_ns"));
    assert_null(json_at(code, "/objects/1/unload_ns"));
    for (size_t i = 0; i < 2; i++) {
        json_object *object = json_object_array_get_idx(json_at(code, "/objects"), i);
        shell_ok("cmp k.co kerntap.ktap/objects/%s", text_at(object, "/copy"));
        assert_int_equal(length_at(object, "/symbols"), 5);
        json_object *loaded = named_in(object, "/symbols", "tiled"), *stored = named_in(file, "/symbols", "tiled");
        const uint64_t delta = address_at(object, "/load_delta");
        assert_int_equal(address_at(loaded, "/address"), address_at(stored, "/address") + delta);
        assert_int_equal(address_at(loaded, "/descriptor"), address_at(stored, "/descriptor") + delta);
        assert_true(number_at(loaded, "/size") > 0 && number_at(loaded, "/size") == number_at(stored, "/size"));
        assert_true(number_at(loaded, "/shared_bytes") == 24576 && number_at(loaded, "/argument_bytes") == 8);
        assert_true(number_at(loaded, "/alignment") == 16);
        assert_string_equal(text_at(named_in(object, "/symbols", "reduce"), "/name"), "void reduce<float>(float*)");
    }
}

TEST(the_log_is_in_the_order_of_events) {
    machine_use("gfx90a");
    shell_ok("kerntap record gpu start queue load=k.co unload load=k.co destroy stop");
    assert_string_equal(shell_ok("kerntap code -k saxpy --format log -o code.log && awk '{print $3, $4}' code.log").out,
                        "load object\nload symbol\nunload symbol\nunload object\nload object\nload symbol\nunload "
                        "symbol\nunload object\n");
}

TEST(a_kernel_keeps_its_name_when_another_takes_its_address) {
    machine_use("gfx90a");
    shell_ok("sed 's/void saxpy/void other/' $SOURCE_DIR/tests/rocm/kernels.cl >other.cl && "
             "clang-19 -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O2 other.cl -o other.co");
    shell_ok("kerntap record gpu start queue load=k.co run=saxpy unload load=other.co run=other unload");
    assert_string_equal(recorded_launches(recorded_part()), "saxpy other");
}

TEST(a_copy_that_does_not_fit_is_a_loss) {
    machine_use("gfx90a");
    shell_ok("ulimit -f 8; HSA_TOOLS_LIB=$COLLECTOR gpu start load=k.co queue run=saxpy");
    assert_string_equal(recorded_remarks(), "1 copies of code objects: File too large\n");
    assert_string_equal(recorded_launches(recorded_part()), "saxpy");
}

/* The compiler's own figures, from the assembly it writes. */
static unsigned compiler_figure(const char *name) {
    return atoi(shell_ok("grep -m 1 -oP '^; %s: \\K\\d+' a.s", name).out);
}

TEST(register_counts_are_the_compilers_rounded_up) {
    static const struct {
        const char *options, *clobbers;
        unsigned step, accumulators, warp_size;
    } cases[] = {{"-mcpu=gfx906", "\"v41\", \"s70\"", 4, 0, 64},
                 {"-mcpu=gfx942", "\"v39\", \"a31\", \"s20\"", 8, 32, 64},
                 {"-mcpu=gfx1100", "\"v130\"", 8, 0, 32},
                 {"-mcpu=gfx1201 -mwavefrontsize64", "\"v130\"", 4, 0, 64}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        shell_ok("echo 'kernel void k() { __asm__ volatile(\"\" ::: %s); }' >a.cl && "
                 "cc='clang-19 -target amdgcn-amd-amdhsa -nogpulib -O2 %s a.cl' && $cc -S && $cc -o a.co",
                 cases[i].clobbers, cases[i].options);
        json_object *kernel = json_at(shell_json("kerntap code a.co --format json"), "/objects/0/symbols/0");
        const unsigned used = compiler_figure("NumVgprs") + cases[i].accumulators, step = cases[i].step;
        assert_int_equal(number_at(kernel, "/registers"), (used + step - 1) / step * step);
        assert_int_equal(json_object_get_int(json_at(kernel, "/accumulation_registers")), cases[i].accumulators);
        assert_int_equal(json_object_get_int(json_at(kernel, "/scalar_registers")),
                         i < 2 ? (compiler_figure("NumSgprs") + 15) / 16 * 16 : 0);
        assert_int_equal(number_at(kernel, "/warp_size"), cases[i].warp_size);
    }
}

TEST(a_bundle_lists_each_chip) {
    machine_use("gfx90a");
    shell_ok("python3 -c \"import struct, sys\n"
             "parts = [b''] + [open(path, 'rb').read() for path in sys.argv[1:]]\n"
             "table, offset = b'__CLANG_OFFLOAD_BUNDLE__' + struct.pack('<Q', len(parts)), 4096\n"
             "for part in parts: table += struct.pack('<QQQ', offset, len(part), 3) + b'hip'; offset += len(part)\n"
             "sys.stdout.buffer.write(table.ljust(4096, b' ') + b''.join(parts))\" k.co $BUILT/gfx1100.co >a.hsaco");
    json_object *code = shell_json("kerntap code a.hsaco --format json");
    assert_string_equal(text_at(code, "/objects/0/architecture"), "gfx90a");
    assert_string_equal(text_at(code, "/objects/1/architecture"), "gfx1100");
    assert_int_equal(length_at(code, "/objects/1/symbols"), 5);
    assert_contains(shell("head -c 5000 a.hsaco >cut && kerntap code cut").err, "the bundle is cut short");
    assert_contains(shell("printf CCOB.... >packed && kerntap code packed").err, "compressed bundle");
}

TEST(damaged_files_and_unknown_chips_get_a_message) {
    machine_use("gfx803");
    assert_contains(shell_ok("kerntap code k.co").err, "a chip that kerntap does not know");
    for (unsigned size = 20; size < 9000; size += 997) {
        const struct outcome cut = shell("head -c %u $BUILT/gfx90a.co >cut && kerntap code cut", size);
        assert_true((cut.status == 0 || cut.status == 2) && *cut.err);
    }
}
