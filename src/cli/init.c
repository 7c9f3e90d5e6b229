#include "cli/commands.h"

#include "base/json.h"
#include "job/keys.h"
#include "job/template.h"
#include "platform/kubeflow/runtime_template.h"
#include "platform/polyaxon/preset.h"

static int print_schema(const struct cli *cli)
{
    json_auto_t *schema = keys_schema();
    json_auto_t *answer = json_pack("{sO}", "job_schema", schema);

    cli_ignore(cli, "image", "with --schema");
    if (cli->operands.count)
        cli_warn(cli, "--schema writes no template");
    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "%s\n", json_to_text(cli->arena, schema, JSON_INDENT(2)));
    return 0;
}

/* A file that an administrator gives to a platform. */
struct platform_template {
    const char *name;
    const char *file;
    int (*write)(struct arena *arena, const struct catalog *catalog, const char *image, struct error *err);
    const char *advice;
};

static const struct platform_template platform_templates[] = {
    {RUNTIME_TEMPLATE, RUNTIME_TEMPLATE_FILE, runtime_template_write,
     "An administrator applies it with `kubectl apply -f`. A job names it with `kubeflow: "
     "{runtime: " RUNTIME_TEMPLATE_NAME "}`."},
    {PRESET_TEMPLATE, PRESET_TEMPLATE_FILE, preset_template_write,
     "Its first lines say how to publish it. Until then a job names it with `polyaxon: {presets: [" PRESET_TEMPLATE_FILE
     "]}`."},
};

struct strings init_templates(struct arena *arena)
{
    struct strings names = template_names(arena);

    for (size_t i = 0; i < COUNT_OF(platform_templates); i++)
        strings_add(arena, &names, platform_templates[i].name);
    return names;
}

static int write_for_platform(const struct cli *cli, const struct platform_template *template, struct error *err)
{
    const struct catalog *catalog = cli_load_catalog(cli, err);
    json_auto_t *answer = json_pack("{s[s]}", "files", template->file);

    if (!catalog || template->write(cli->arena, catalog, cli_value(cli, "image"), err) < 0)
        return -1;
    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "wrote %s\n%s\n", template->file, template->advice);
    return 0;
}

static int init(struct cli *cli, struct error *err)
{
    struct strings written = {0};

    if (cli_flag(cli, "schema"))
        return print_schema(cli);
    for (size_t i = 0; i < COUNT_OF(platform_templates); i++)
        if (text_equal(cli_operand(cli, 0), platform_templates[i].name))
            return write_for_platform(cli, &platform_templates[i], err);
    if (cli_flag(cli, "image"))
        return fail(err, "--image goes with the template " RUNTIME_TEMPLATE " or " PRESET_TEMPLATE);

    const char *name = text_or(cli_operand(cli, 0), "basic");
    struct strings names = init_templates(cli->arena);
    if (!strings_contain(&names, name))
        return fail(err, "there is no template '%s'; the templates are %s", name,
                    strings_join(cli->arena, &names, ", "));
    if (template_write(cli->arena, name, &written, err) < 0)
        return -1;

    json_auto_t *answer = json_pack("{so}", "files", json_from_strings(&written));
    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "wrote %s\n%s\n",
                   strings_join(cli->arena, &written, written.count == 2 ? " and " : ", "),
                   text_starts(cli_operand(cli, 0), "swift-")
                       ? "Check it with `rocready run --dry-run`; `rocready run --on docker` uses ms-swift's image."
                       : "Run it with `rocready run`; without an AMD GPU, add --cpu.");
    return 0;
}

static const struct option options[] = {
    {"schema", 0, NULL, "instead, print the JSON Schema of job files, for an editor"},
    {"image", 0, "IMAGE", "the image of a " RUNTIME_TEMPLATE " or " PRESET_TEMPLATE " (default: the catalogue's)"},
    {0},
};

const struct cli_command command_init = {
    .name = "init",
    .summary = "write a job to start from",
    .usage = "[TEMPLATE]",
    .about = "Writes job.yaml in this folder. It never replaces a file. The templates are:\n\n"
             "  basic       the default: for this folder's train.py, main.py or only script\n"
             "              (where there is none, a small train.py is written too)\n"
             "  mnist       a CNN under DistributedDataParallel, with checkpoints\n"
             "  service     a model behind HTTP, and a check that tests it under load\n"
             "  swift-sft   full fine-tuning of Qwen3.5-35B-A3B with ms-swift, on eight GPUs\n"
             "  swift-grpo  reinforcement learning of the same model, with vLLM\n\n" RUNTIME_TEMPLATE
             " writes instead a ClusterTrainingRuntime for AMD GPUs,\nand " PRESET_TEMPLATE " a preset for them.",
    .options = options,
    .most_operands = 1,
    .run = init,
};
