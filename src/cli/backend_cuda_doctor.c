/* What `doctor` says of NVIDIA: it goes as far as sampling each GPU for a moment. */
#include "cli/backend_cuda.h"

#include "base/clock.h"
#include "code/nvdisasm.h"
#include "cuda/sampler/session.h"
#include "recording/recording.h"

#define TRIAL_INTERVAL_NS (200 * NS_PER_US)
#define TRIAL_US 50000

/* A problem's first sentence is its cause, and the rest its fix. */
static void add_failure(GArray *checks, const char *name, const struct problem *problem) {
    g_auto(GStrv) parts = g_strsplit(problem->text, ". ", 2);
    checks_add(checks, name, CHECK_FAILED, parts[0], parts[1]);
}

static bool try_sampling(CUdevice device, struct problem *problem) {
    g_autofree char *path = g_dir_make_tmp("kerntap-XXXXXX", NULL);
    struct journal *journal = NULL;
    if (!path || journal_open(path, "sampler", &journal) != 0)
        return PROBLEM(problem, "cannot write a trial recording in %s. Set TMPDIR", g_get_tmp_dir());
    uint64_t last_metric_id = 0;
    struct session *session = session_open(journal, device, "default", &last_metric_id, problem);
    bool works =
        session && session_enable(session, TRIAL_INTERVAL_NS, problem) && session_advance(session, true, problem);
    g_usleep(works ? TRIAL_US : 0);
    works = works && session_advance(session, false, problem);
    session_close(&session);
    journal_free(journal);
    g_autoptr(GPtrArray) files = recording_list_files(path, NULL);
    for (unsigned i = 0; files && i < files->len; i++)
        unlink(files->pdata[i]);
    rmdir(path);
    return works;
}

static void check_device(GArray *checks, CUdevice device) {
    char name[256] = "";
    nv.cuDeviceGetName(name, sizeof name, device);
    g_autofree char *title = g_strdup_printf("NVIDIA GPU %d", device);
    g_autofree char *sampled = g_strconcat(title, " sampled counters", NULL);
    g_autofree char *exact = g_strconcat(title, " exact counters", NULL);
    g_autofree char *detail = g_strdup_printf("%s, %s", name, device_uuid(device).text);
    checks_add(checks, title, CHECK_OK, detail, NULL);
    struct problem problem;
    if (api_load_cupti_for_counters(NULL, &problem) && try_sampling(device, &problem))
        checks_add(checks, sampled, CHECK_OK, "samples arrive", NULL);
    else
        add_failure(checks, sampled, &problem);
    if (api_load_cupti_for_counters(NULL, &problem) &&
        device_prepare_counters(device, CUPTI_PROFILER_RANGE_PROFILING, &problem))
        checks_add(checks, exact, CHECK_OK, "CUPTI supports them", NULL);
    else
        add_failure(checks, exact, &problem);
}

static void check_disassembler(GArray *checks) {
    g_autoptr(GError) error = NULL;
    g_autofree char *path = nvdisasm_find(&error);
    g_auto(GStrv) parts = g_strsplit(path ? "" : error->message, ". ", 2);
    checks_add(checks, "nvdisasm, for annotate", path ? CHECK_OK : CHECK_ABSENT, path ?: parts[0],
               path ? NULL : parts[1]);
}

void cuda_diagnose(GArray *checks) {
    g_autofree char *collector = backend_find_library(CUDA_COLLECTOR);
    checks_add(checks, "NVIDIA collector", collector ? CHECK_OK : CHECK_FAILED,
               collector ?: CUDA_COLLECTOR " is missing", collector ? NULL : "Install kerntap again");
    unsetenv("CUDA_INJECTION64_PATH");
    struct problem problem;
    int count = 0;
    if (!api_load_driver(&problem)) {
        checks_add(checks, "NVIDIA driver", CHECK_ABSENT, problem.text, NULL);
        return;
    }
    if (!TRY_DRIVER(&problem, cuInit, 0) || !TRY_DRIVER(&problem, cuDeviceGetCount, &count)) {
        checks_add(checks, "NVIDIA driver", CHECK_FAILED, problem.text,
                   "See whether nvidia-smi lists a GPU, and what CUDA_VISIBLE_DEVICES holds");
        return;
    }
    g_autofree char *driver = g_strdup_printf("CUDA %d.%d", nv.driver_version / 1000, nv.driver_version / 10 % 100);
    checks_add(checks, "NVIDIA driver", CHECK_OK, driver, NULL);
    if (!api_load_cupti(NULL, &problem)) {
        add_failure(checks, "CUPTI", &problem);
        return;
    }
    g_autofree char *cupti =
        g_strdup_printf("%s, %s; a program's own copy comes first", nv.cupti_release, nv.cupti_path);
    checks_add(checks, "CUPTI", CHECK_OK, cupti, NULL);
    for (int device = 0; device < count; device++)
        check_device(checks, device);
    check_disassembler(checks);
}
