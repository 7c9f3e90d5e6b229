#include "diagnose/containers.h"

#include <signal.h>
#include <string.h>

/* The engines disagree about 125, 126 and 127, so only their words tell. */
struct reading {
    const char *phrases; /* any one of these, between bars */
    const char *cause;
    const char *fix;
};

static const struct reading refusals[] = {
    {"error gathering device information|stat /dev/|unresolvable CDI", "device-not-passed",
     "The engine does not see that device. Docker Desktop and Podman's machine have no GPUs, so use an engine that "
     "runs on this system itself; with CDI, run `sudo amd-ctk cdi generate` again."},
    {"bind source path does not exist|statfs |mounts denied", "launch-failed",
     "The engine does not see that folder. It must run on this system, not in a snap's sandbox or outside the "
     "container that rocready is in."},
    {"exec format error", "launch-failed", "The image is for another kind of processor. Use one built for this one."},
    {"rlimit", "memlock-limit",
     "The engine may not raise the limit on locked memory. Raise its own (LimitMEMLOCK=infinity in its unit), or do "
     "without RDMA by setting NCCL_IB_DISABLE=1."},
    {"no space left", "image-pull", "Make room on the engine's disk: ROCm images are tens of GB."},
    {0},
};

static const struct reading pulls[] = {
    {"no space left", .fix = "Make room on the engine's disk: ROCm images are tens of GB."},
    {"toomanyrequests", .fix = "The registry limits how often you may pull. Log in to it, or wait."},
    {"cannot log in", .fix = "Check `registry.username`, and the variable that `registry.password_env` names."},
    {"unauthorized|denied|no basic auth|authentication required",
     .fix = "Check the image's name. If it is private, give the job `registry: {username: NAME, password_env: "
            "VARIABLE}`."},
    {"manifest unknown|not found", .fix = "The registry has no such image. Check its name and its tag."},
    {0},
};

static const struct reading *read_words(struct arena *arena, const struct reading *readings, const char *said)
{
    for (; readings->phrases; readings++) {
        struct strings phrases = text_split(arena, readings->phrases, '|');

        for (size_t i = 0; i < phrases.count; i++)
            if (strcasestr(said, phrases.items[i]))
                return readings;
    }
    return readings;
}

static struct incident explain_refusal(struct arena *arena, const struct container_end *end)
{
    const struct reading *reading = read_words(arena, refusals, end->said);
    bool names_program = strstr(end->said, end->program) != NULL;

    if (!reading->cause && names_program && strcasestr(end->said, "permission denied"))
        return (struct incident){
            "launch-failed", arena_printf(arena, "this user may not run %s in the image", end->program), end->said,
            .fix = "If the image keeps it where only root can go, give the job `docker: {root: true}`."};
    if (!reading->cause && names_program && (strstr(end->said, "not found") || strcasestr(end->said, "no such file")))
        return (struct incident){
            "no-python", arena_printf(arena, "the image has no %s", end->program), end->said,
            .fix = "Use an image that has Python 3.9 or later on its PATH, or name the interpreter with --python."};
    return (struct incident){text_or(reading->cause, "launch-failed"), "the container could not be started", end->said,
                             .fix = text_or(reading->fix, "Mend what the engine names, and try again.")};
}

struct incident explain_container(struct arena *arena, const struct container_end *end)
{
    const char *limit = end->memory_limit.known ? arena_printf(arena, "its memory was limited to %s",
                                                               format_size(arena, end->memory_limit.value))
                                                : NULL;

    if (end->never_started)
        return explain_refusal(arena, end);
    if (end->lost)
        return (struct incident){"supervisor-failed", "the engine lost hold of the container", .detail = end->said,
                                 .fix = "See whether the engine was restarted, or the container removed by hand."};
    if (end->status != 128 + SIGKILL)
        return (struct incident){0};
    if (end->out_of_memory)
        return (struct incident){"host-out-of-memory", "the container was killed for lack of memory", .detail = limit};
    return (struct incident){"workload-killed", "the container was killed by SIGKILL", .detail = limit};
}

struct incident explain_pull(struct arena *arena, const char *image, const char *said)
{
    return (struct incident){"image-pull", arena_printf(arena, "the image %s could not be pulled", image), said,
                             .fix = read_words(arena, pulls, said)->fix};
}

struct incident explain_push(struct arena *arena, const char *image, const char *said)
{
    return (struct incident){"image-push", arena_printf(arena, "the image %s could not be pushed", image),
                             .detail = said};
}

/* The engine's own last words only repeat the command. BuildKit puts a step and a time before each line. */
static const char *pip_complaint(const struct strings *lines)
{
    for (size_t i = lines->count; i > 0; i--) {
        const char *at = strstr(lines->items[i - 1], "ERROR: ");

        if (at && !strstr(at, "exit code: "))
            return at;
    }
    return NULL;
}

struct incident explain_build(struct arena *arena, const char *tail, const char *said)
{
    struct strings lines = text_split(arena, tail, '\n');

    for (size_t i = 0; strstr(tail, "ResolutionImpossible") && i < lines.count; i++) {
        const char *pin = text_after(strstr(lines.items[i], "(constraint) "), "(constraint) ");

        if (pin)
            return (struct incident){
                "torch-replaced", "a requirement wants another build of what the base has for its GPUs",
                .detail = arena_printf(arena, "pip found no way to keep %s", text_trim(arena, pin))};
    }
    if (strstr(said, "pip"))
        return (struct incident){"requirements-failed", "the requirements could not be installed",
                                 .detail = arena_strdup(arena, text_or(pip_complaint(&lines), said)),
                                 .fix =
                                     "The build's output has pip's account. For a private index, list PIP_INDEX_URL or "
                                     "PIP_EXTRA_INDEX_URL under `secrets`."};
    return (struct incident){"image-build", "the image could not be built", .detail = arena_strdup(arena, said)};
}
