/* A run as a shell script: the workload alone, without the probe around it. */
#include "platform/docker/docker.h"

#include "base/env.h"
#include "job/recipe_secrets.h"
#include "platform/parcel.h"

/* In a shell of its own, so that the login is gone before the job starts. */
static const char *render_pull(struct arena *arena, const struct launch *launch, const char *engine, const char *image)
{
    const struct berth *berth = launch->settled;

    return arena_printf(arena,
                        "(\n"
                        "  DOCKER_CONFIG=$(mktemp -d) && trap 'rm -rf \"$DOCKER_CONFIG\"' EXIT &&\n"
                        "  export DOCKER_CONFIG REGISTRY_AUTH_FILE=\"$DOCKER_CONFIG/config.json\" &&\n"
                        "  echo '" EMPTY_LOGINS "' >\"$REGISTRY_AUTH_FILE\" &&\n"
                        "  printenv %s | %s login --username=%s --password-stdin %s &&\n"
                        "  %s pull %s\n"
                        ") >&2",
                        launch->job->registry.password_env, engine, shell_quote(arena, berth->login.username),
                        shell_quote(arena, berth->image.name.registry), engine, image);
}

/* A built-in job is nothing but the probe, so there the probe travels in variables. */
static struct strings command_of(struct arena *arena, const struct launch *launch, const struct attempt *attempt,
                                 struct strings *variables)
{
    struct parcel parcel;
    struct error ignored;

    if (launch->job->kind != JOB_RUN && parcel_pack(arena, launch, attempt, &parcel, &ignored) == 0) {
        struct strings pieces = parcel_variables(arena, &parcel, 64 * KIB);

        env_merge(arena, variables, &pieces);
        return parcel_command(arena, launch, NULL);
    }
    launch_show_place(arena, launch, variables);
    return launch_command(arena, launch);
}

const char *berth_image_name(struct arena *arena, const struct berth *berth)
{
    return engine_is_podman(&berth->engine) ? image_name_in_full(arena, &berth->image.name) : berth->image.given;
}

const char *docker_script(struct arena *arena, const struct launch *launch, const struct strings *words)
{
    const struct berth *berth = launch->settled;
    const char *engine = shell_quote(arena, berth->engine.command);
    const char *image = berth_image_name(arena, berth);
    struct strings folders = container_folders(arena, launch);
    struct strings lines = STRINGS(arena, arena_printf(arena, "exec %s %s", engine, words->items[0]));
    struct strings steps = {0};
    size_t at = 1;

    /* A line for each option, and one for the image and its command. */
    for (; !text_equal(words->items[at], image); at++)
        strings_add(arena, &lines, shell_quote(arena, words->items[at]));
    strings_add(arena, &lines,
                recipe_shell_words(arena, launch->job, &(struct strings){words->items + at, words->count - at}));

    if (folders.count)
        strings_add(arena, &steps, arena_printf(arena, "mkdir -p %s", shell_join(arena, &folders)));
    if (berth->login.username)
        strings_add(arena, &steps, render_pull(arena, launch, engine, shell_quote(arena, image)));
    strings_add(arena, &steps, strings_join(arena, &lines, " \\\n  "));
    return arena_printf(arena, "%s\n", strings_join(arena, &steps, " &&\n"));
}

const char *docker_render(struct arena *arena, const struct launch *launch, const struct attempt *attempt)
{
    const struct job *job = launch->job;
    struct strings variables = launch_variables(arena, launch, 1);
    struct strings command = command_of(arena, launch, attempt, &variables);
    struct strings options = container_options(arena, launch, NULL, &variables);
    struct strings words = STRINGS(arena, "run", "--rm");

    strings_extend(arena, &words, &options);
    if (command.count && (job->kind != JOB_RUN || job->script || job->command.count)) {
        strings_add(arena, &words, arena_printf(arena, "--entrypoint=%s", command.items[0]));
        command = (struct strings){command.items + 1, command.count - 1};
    }
    strings_add(arena, &words, berth_image_name(arena, launch->settled));
    strings_extend(arena, &words, &command);
    return arena_printf(arena, "%s%s", job->requirements ? "# A real run first installs the job's requirements.\n" : "",
                        docker_script(arena, launch, &words));
}
