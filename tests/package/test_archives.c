/* The tarball, the wheel and the .deb of this build, installed where they were not made. */
#include "cpu/events.h"
#include "support/harness.h"

#define MOVED "'other place'"
#define PIP "PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) env/bin/python3 -m pip "
#define CHECK_GLIBC "$SOURCE_DIR/packaging/check-glibc "

static void assert_is_whole(const char *root) {
    shell_ok("cd %s && ls lib*/libkerntap-jit.so include/kerntap/jit.h share/man/man1/kerntap-record.1* "
             "share/bash-completion/completions/kerntap share/zsh/*/_kerntap share/fish/*/kerntap.fish "
             "share/doc/kerntap/{copyright,docs/install.md} "
             "share/doc/kerntap/third-party/{README.md,libiberty-dev.txt,libxxhash-dev.txt,libprotobuf-c-dev.txt}",
             root);
    shell_ok("grep -v '^#' $SOURCE_DIR/web/vendor/libraries | xargs -I @ ls %s/share/doc/kerntap/third-party/@.LICENSE",
             root);
    const char *broken_links = shell_ok("cd %s/share/doc/kerntap && grep -roE --include='*.md' '\\]\\([^):#]+[)#]' . | "
                                        "sed -E 's,[^/]*:\\]\\(,,; s,.$,,' | "
                                        "while read -r path; do [ -e \"$path\" ] || echo \"$path\"; done",
                                        root)
                                   .out;
    assert_string_equal(broken_links, "");
    assert_string_equal(shell("find %s | grep -Ei '/(lib(cu|nv|hsa|amd|hip|roc|duckdb)|nvdisasm)[^/]*$'", root).out,
                        "");
}

static void assert_profiles_node(const char *root) {
    if (cpu_events_probe() != 0)
        skip();
    shell_ok("$SOURCE_DIR/tests/package/profile-node %s/bin/kerntap", root);
}

static void require_debian(void) {
    if (shell("dpkg-query -W dpkg-dev libiberty-dev").status != 0)
        skip();
}

TEST(the_tarball_is_small_and_needs_only_glibc) {
    require_debian();
    const char *size = shell_ok("stat -c %%s $($SOURCE_DIR/scripts/tarball $BUILD_DIR out/)").out;
    assert_in_range(strtol(size, NULL, 10), 1000000, 15000000);
    shell_ok("tar xf out/*.tar.gz && mv kerntap-* " MOVED " && ln -s " MOVED "/bin/kerntap link");
    assert_is_whole(MOVED);

    /* Not even a library on the user's own path takes the place of a bundled one. */
    assert_contains(shell_ok("mkdir own && touch own/libz.so.1 own/libpcre2-8.so.0 && LD_LIBRARY_PATH=own "
                             "LD_TRACE_LOADED_OBJECTS=1 ./link | tee found")
                        .out,
                    "bundled/libglib");
    assert_string_equal(shell("grep -Ev 'other place/|^\\s(lib[cm]\\.so|linux-vdso|/.*/ld-linux)' found").out, "");
    assert_lacks(shell_ok("./link record env").out, "bundled");

    const char *sources = shell_ok("cd " MOVED "/share/doc/kerntap/third-party && ls libglib*.txt libdw*.txt "
                                   "common-licenses/{LGPL-2.1,LGPL-3,GPL-3} >&2 && cat SOURCES")
                              .out;
    assert_contains(sources, "\nglib2.0=2.");
    assert_contains(sources, "\nelfutils=0.");
    assert_profiles_node(MOVED);
}

TEST(pip_installs_the_wheel) {
    require_debian();
    shell_ok("python3 -m venv --without-pip env && " PIP
             "install --no-index $($SOURCE_DIR/scripts/wheel $BUILD_DIR .)");
    assert_is_whole("env");
    assert_lacks(shell_ok("env/bin/kerntap record true").err, "is missing");
}

TEST(a_symbol_of_a_newer_glibc_is_refused) {
    shell_ok("echo 'int gettid(void), getpid(void); int main(void) { return ID(); }' >id.c && "
             "cc -shared -fPIC -DID=getpid id.c -o old.so && cc -shared -fPIC -DID=gettid id.c -o new.so");
    shell_ok(CHECK_GLIBC "2.28 old.so && " CHECK_GLIBC "2.30 new.so");
    const struct outcome refusal = shell(CHECK_GLIBC "2.28 new.so old.so");
    assert_int_equal(refusal.status, 1);
    assert_string_equal(refusal.err, "new.so needs glibc 2.30, which is newer than 2.28: gettid@GLIBC_2.30\n");
}

TEST(the_deb_depends_on_what_it_links) {
    require_debian();
    const char *depends = shell_ok("dpkg-deb -f $($SOURCE_DIR/scripts/deb $BUILD_DIR out) Depends").out;
    static const char *const needed[] = {"libc6",      "libdw",   "libelf",   "libglib", "libjson-c",
                                         "libsqlite3", "libzstd", "libzydis", "zlib"};
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        assert_contains(depends, needed[i]);
    shell_ok("dpkg-deb -x out/*.deb . && ls usr/share/zsh/vendor-completions usr/share/man/man1/kerntap.1.gz");
    assert_is_whole("usr");
    assert_profiles_node("usr");
}

TEST(doctor_says_when_there_is_no_amd_collector) {
    json_object *result = shell_json("cp $BUILD_DIR/kerntap . && ./kerntap doctor --format json");
    assert_contains(text_at(named_in(result, "/checks", "AMD collector"), "/detail"), "without ROCm's headers");
}
