/* The proof that follows an install. PyTorch's is an ordinary run, with its checks and its record. */
#include "install/install.h"

#include "base/embedded.h"
#include "base/json.h"
#include "install/child.h"
#include "run/run.h"

static int verify_torch(struct install *install, const struct runs *runs, const struct install_sink *sink,
                        enum verdict *verdict, struct error *err)
{
    const struct strings nothing = STRINGS(install->arena, install->venv.python, "-c", "pass");
    struct job job;
    cleanup_run struct run run = {0};
    const struct launch launch = {
        .job = &job, .env = install->env, .python = install->venv.python, .cpu = install->request.cpu, .verify = true};

    job_of_command(install->arena, &nothing, &job);
    job.name = "install";
    job_finish(install->arena, &job, NULL);
    if (run_prepare(runs, "local", &launch, NULL, &run, err) < 0)
        return -1;

    cleanup_fd int line = run_start(&run, err);
    json_auto_t *record = line < 0 ? NULL : run_attend(&run, line, sink->run, &install->interruption, err);
    if (!record)
        return -1;
    findings_from_json(&install->findings, json_object_get(record, "findings"));
    *verdict = verdict_from_name(json_text_at(record, "verdict"));
    return 0;
}

static void verify_other(struct install *install, const char *framework, const struct install_sink *sink)
{
    bool cpu = install->request.cpu;
    struct strings arguments = STRINGS(install->arena, framework, cpu ? "cpu" : "gpu",
                                       arena_printf(install->arena, "%zu", cpu ? 1 : install->gpus));
    struct error why;
    sigset_t before;

    signals_hold(&before);
    int result =
        child_run_python(install, embedded_find("probe/known_answer.py")->text, &arguments, sink->output, &why);
    signals_release(&before);

    if (result == 0) {
        sink->note(sink->context, arena_printf(install->arena, "%s computed the known answer", framework));
    } else if (!install->interruption) {
        struct finding *finding =
            findings_add(&install->findings, "gpu-check-failed", "%s failed its check", framework);
        finding_cite(finding, "%s", why.message);
        finding->fix = "Its own message is above. Check that this user can open /dev/kfd, or try another --rocm.";
    }
}

int install_verify(struct install *install, const struct runs *runs, const struct install_sink *sink, struct error *err)
{
    enum verdict verdict = install->request.cpu ? VERDICT_REHEARSED : VERDICT_PASS;

    if (install->build_count == 0)
        return 0;
    if (!install->request.cpu && install->gpus == 0) {
        findings_add(&install->findings, "not-verified",
                     "no GPU was tested, since none that this is for can be used here")
            ->fix = "On the machine with the GPUs, `rocready run -- true` checks them.";
        return 0;
    }
    /* torch is the last of the builds, so nothing follows its run. */
    for (size_t i = 0; i < install->build_count && !install->interruption; i++) {
        if (!text_equal(install->builds[i].framework, "torch"))
            verify_other(install, install->builds[i].framework, sink);
        else if (verify_torch(install, runs, sink, &verdict, err) < 0)
            return -1;
    }
    if (findings_first_error(&install->findings))
        install->verdict = VERDICT_FAIL;
    else if (!install->interruption)
        install->verdict = verdict;
    return 0;
}
