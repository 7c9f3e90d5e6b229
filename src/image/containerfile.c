#include "image/containerfile.h"

#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "image/entry_point.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define PINS "/etc/rocready-pins.txt"
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

/* The form that no shell reads. */
static const char *exec_form(struct arena *arena, const char *instruction, const struct strings *words)
{
    json_auto_t *list = json_from_strings(words);

    return arena_printf(arena, "%s %s", instruction, json_to_text(arena, list, 0));
}

/* The catalogue's shell patterns as one for grep. */
static const char *pinned_pattern(struct arena *arena)
{
    const char *names = text_replace(arena, catalog_about(arena, "pinned"), " ", "|");

    return text_replace(arena, text_replace(arena, names, "_", "[-_.]"), "*", "[^=]*");
}

/* Requirements that name no other file can be installed before the code is copied, and so only when they change. */
static bool stands_alone(struct arena *arena, const struct job *job)
{
    const char *text = file_text(arena, path_join(arena, job->folder, job->requirements));
    struct strings lines = text_split(arena, text, '\n');

    for (size_t i = 0; i < lines.count; i++) {
        const char *line = text_trim(arena, lines.items[i]);

        if (*line && *line != '#' &&
            (strchr("-.", *line) || strchr(line, '/') || strstr(line, ".whl") || strstr(line, ".tar") ||
             strstr(line, ".zip") || strstr(line, "file:")))
            return false;
    }
    return text && !job->requirements[strspn(job->requirements, PLAIN)] && *job->requirements != '-';
}

/* pip reads its own variables, and those that the requirements name. */
static bool pip_reads(struct arena *arena, const struct job *job, const char *name)
{
    const char *text = job->requirements ? file_text(arena, path_join(arena, job->folder, job->requirements)) : NULL;

    return text && (text_starts(name, "PIP_") || strstr(text, arena_printf(arena, "${%s}", name)));
}

struct strings containerfile_secrets(struct arena *arena, const struct job *job)
{
    struct strings names = {0};

    for (size_t i = 0; i < job->secrets.count; i++)
        if (pip_reads(arena, job, job->secrets.items[i]))
            strings_add(arena, &names, job->secrets.items[i]);
    /* An address may have a login in it. */
    for (size_t i = 0; i < job->env.count; i++)
        if (strchr(job->env.items[i], '@') && pip_reads(arena, job, env_name(arena, job->env.items[i])))
            strings_add(arena, &names, env_name(arena, job->env.items[i]));
    return names;
}

/* Runs pip with the variables that a run would give it, none of which stays in the image's environment. */
static const char *run_pip(struct arena *arena, const struct job *job, const struct strings *pip)
{
    struct strings secrets = containerfile_secrets(arena, job);
    const char *instruction = "RUN";
    const char *script = "";
    struct strings words = {0};

    for (size_t i = 0; i < secrets.count; i++) {
        const char *name = secrets.items[i];

        instruction = arena_printf(arena, "%s --mount=type=secret,id=%s,required=true", instruction, name);
        script = arena_printf(arena, "%s%s=$(cat /run/secrets/%s) ", script, name, name);
    }
    if (secrets.count)
        words = STRINGS(arena, "sh", "-c", arena_printf(arena, "%s\"$@\"", script), "sh");
    for (size_t i = 0; i < job->env.count; i++) {
        const char *name = env_name(arena, job->env.items[i]);

        if (!pip_reads(arena, job, name) || strings_contain(&secrets, name))
            continue;
        if (!strings_contain(&words, "env"))
            strings_add(arena, &words, "env");
        strings_add(arena, &words, job->env.items[i]);
    }
    strings_extend(arena, &words, pip);
    return exec_form(arena, instruction, &words);
}

static void add_install(struct arena *arena, const struct launch *launch, const struct image_recipe *recipe,
                        struct strings *lines)
{
    const char *python = launch->interpreter;
    struct strings install = STRINGS(arena, python, "-m", "pip", "install", "--no-cache-dir",
                                     "--disable-pip-version-check", "-c", PINS, "-r", launch->job->requirements);

    if (!recipe->isolated)
        strings_add(arena, &install, "--no-build-isolation");
    if (recipe->gfx.count) {
        strings_add(arena, lines, "\n# There is no GPU here for an extension's build to ask.");
        strings_add(arena, lines,
                    arena_printf(arena, "ARG PYTORCH_ROCM_ARCH=\"%s\"", strings_join(arena, &recipe->gfx, ";")));
        strings_add(arena, lines, "ARG GPU_ARCHS=$PYTORCH_ROCM_ARCH");
    }
    strings_add(arena, lines,
                arena_printf(arena,
                             "\n# No requirement may replace the base's PyTorch, or lay PyPI's Triton over ROCm's.\n"
                             "RUN %s -m pip list --format=freeze --disable-pip-version-check >/tmp/all \\\n"
                             " && { grep -iE '^(%s)==' /tmp/all || true; } >" PINS " \\\n"
                             " && if grep -qi 'triton[-_]rocm==' /tmp/all && ! grep -qi '^triton==' /tmp/all; \\\n"
                             "    then echo 'triton<0' >>" PINS "; fi && rm /tmp/all",
                             shell_quote(arena, python), pinned_pattern(arena)));
    strings_add(arena, lines, run_pip(arena, launch->job, &install));
}

/* How many nodes and processes is left to torchrun's PET_ variables, which a run sets. */
static void add_workload(struct arena *arena, const struct launch *launch, const struct image_recipe *recipe,
                         struct strings *lines)
{
    const struct job *job = launch->job;
    struct strings whole = launch_command(arena, launch);
    size_t own = whole.count - job->args.count;
    struct strings entry_point = {0};

    for (size_t i = 0; i < own; i++)
        if (!job->script || (!text_starts(whole.items[i], "--nnodes=") && !text_starts(whole.items[i], "--nproc_")))
            strings_add(arena, &entry_point, whole.items[i]);
    if (job->recipe)
        entry_point = recipe_entry_point(arena, job, &recipe->added);
    if (entry_point.count)
        strings_add(arena, lines, exec_form(arena, "ENTRYPOINT", &entry_point));
    if (entry_point.count || job->args.count)
        strings_add(arena, lines, exec_form(arena, "CMD", &(struct strings){whole.items + own, job->args.count}));
}

const char *containerfile_write(struct arena *arena, const struct launch *launch, const struct image_recipe *recipe)
{
    const struct job *job = launch->job;
    bool installs_first = job->requirements && stands_alone(arena, job);
    bool changes_user = job->requirements && recipe->user && *recipe->user;
    struct strings lines = STRINGS(arena, arena_printf(arena, "FROM %s", recipe->base));

    if (changes_user)
        strings_add(arena, &lines, "USER 0");
    strings_add(arena, &lines, "WORKDIR " JOB_FOLDER);
    strings_add(arena, &lines, installs_first ? arena_printf(arena, "COPY %s ./", job->requirements) : "COPY . ./");
    if (job->requirements)
        add_install(arena, launch, recipe, &lines);
    strings_add(arena, &lines, installs_first ? "\nCOPY . ./" : "");
    if (changes_user)
        strings_add(arena, &lines, arena_printf(arena, "USER %.*s", (int)strcspn(recipe->user, "\r\n"), recipe->user));
    strings_add(arena, &lines, arena_printf(arena, "LABEL rocready.job=%s", launch->contents->fingerprint));
    add_workload(arena, launch, recipe, &lines);
    return arena_printf(arena, "%s\n", strings_join(arena, &lines, "\n"));
}

static int copy_readable(const char *from, const char *to, struct error *err)
{
    cleanup_fd int source = open(from, O_RDONLY | O_CLOEXEC);
    cleanup_fd int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ssize_t sent = -1;

    while (copy >= 0 && (sent = sendfile(copy, source, NULL, GIB)) > 0)
        continue;
    if (sent < 0 || fchmod(copy, file_is_program(from) ? 0755 : 0644) < 0)
        return fail_errno(err, "cannot copy %s", from);
    return 0;
}

int containerfile_stage(const struct launch *launch, const char *folder, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct job_contents *contents = launch->contents;
    mode_t mask = umask(022);
    int result = folder_create(folder, 0755, err);

    for (size_t i = 0; result == 0 && i < contents->files.count; i++) {
        const char *name = contents->files.items[i];
        const char *copy = path_tidy(&arena, path_join(&arena, folder, name));

        /* The files are chosen already, and an engine would choose again by these. */
        if (!contents->digests.items[i] || text_equal(name, ".dockerignore") || text_equal(name, ".containerignore"))
            continue;
        if (!path_within(copy, folder))
            result = fail(err, "%s lies outside the job's folder, so an image cannot hold it", name);
        else if ((result = folder_create(path_parent(&arena, copy), 0755, err)) == 0)
            result = copy_readable(path_join(&arena, launch->job->folder, name), copy, err);
    }
    umask(mask);
    return result;
}
