#include "cli/commands.h"

#include "base/json.h"
#include "base/path.h"
#include "cli/inside.h"
#include "cli/job_options.h"
#include "image/build.h"
#include "record/home.h"
#include "report/verdict.h"

static const char *describe(struct arena *arena, const json_t *answer)
{
    const char *image = json_text_at(answer, "image");
    const char *digest = json_text_at(answer, "image_digest");

    if (digest)
        return arena_printf(arena, "pushed %s@%s", image, digest);
    if (image)
        return arena_printf(arena, "built %s", image);
    return json_text_at(answer, "image_id") ? "the image was given no name; --force gives it one" : NULL;
}

static int show(const struct cli *cli, json_t *answer)
{
    const char *path = json_text_at(answer, "containerfile_path");
    bool failed = verdict_from_name(json_text_at(answer, "verdict")) == VERDICT_FAIL;

    if (cli_flag(cli, "dry-run"))
        return cli_show_dry_run(cli, answer, json_text_at(answer, "containerfile"), "built");
    if (cli_printed_json(cli, answer))
        return failed;
    if (path)
        print_text(&cli->out, STYLE_DIM, "rocready: wrote %s\n", path);
    report_verdict(&cli->out, answer, describe(cli->arena, answer));
    return failed;
}

static int image(struct cli *cli, struct error *err)
{
    cleanup_visit struct visit visit = {0};
    const char *home = home_find(cli->arena, &cli->env, err);
    struct job job;
    struct build_order order = {
        .job = &job,
        .tag = cli_value(cli, "tag"),
        .cpu = cli_flag(cli, "cpu"),
        .isolated = !cli_flag(cli, "no-build-isolation"),
        .push = cli_flag(cli, "push"),
        .force = cli_flag(cli, "force"),
    };

    if (order.push && !order.tag)
        return fail(err, "--push needs --tag, to name the registry and the repository");
    if (!home || cli_targets(cli, &order.gfx, err) < 0 || visit_from_options(cli, &visit, err) < 0 ||
        job_from_options(cli, NULL, &job, err) < 0)
        return -1;
    order.folder = path_join(cli->arena, home, "images");

    json_auto_t *answer = image_build(&visit, &order, err);
    return answer ? show(cli, answer) : -1;
}

static const struct option options[] = {
    {"tag", 't', "NAME:TAG", "what to call it (default: localhost/, the job's name, and its fingerprint)"},
    {"push", 0, NULL, "push it, if it passes"},
    {"for", 0, "GFX,...", "the targets, as in gfx942,gfx1100 (default: those of `gpu_model`, else this machine's)"},
    {"gfx", 0, "GFX,...", "the same as --for"},
    {"image", 0, "IMAGE", "the base (default: the job's, else the catalogue's for those targets)"},
    {"python", 0, "PATH", "the base's interpreter (default: python3)"},
    {"no-build-isolation", 0, NULL, "compile requirements against the base's PyTorch, as extensions need"},
    {"cpu", 0, NULL, "the image is for rehearsals, so it needs no ROCm"},
    {"force", 0, NULL, "name and push it even if it fails the checks"},
    {"dry-run", 0, NULL, "print the Containerfile"},
    DRY_ROOT_OPTION,
    {0},
};

const struct cli_command command_image = {
    .name = "image",
    .summary = "build a job's own container image",
    .usage = "[JOB.yaml] [OPTION...]",
    .about = "Writes a Containerfile that adds the job's files and requirements to a ROCm image, and builds it with "
             "Docker or Podman. The image is named only if it still has the base's PyTorch, and if every library in it "
             "has code for the targets.\n\n"
             "Exits 0 if the image was built, 1 if it was not or failed those checks, and 2 for bad input.",
    .options = options,
    .most_operands = 1,
    .run = image,
};
