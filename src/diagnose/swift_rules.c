/* Whether an ms-swift recipe can start where it is sent: its software, its ranks and its files. */
#include "diagnose/rules.h"

#include "base/env.h"
#include "base/path.h"
#include "job/recipe_files.h"
#include "job/recipe_secrets.h"
#include "machine/visibility.h"

#include <string.h>

const char *swift_variable(const struct facts *facts, const char *name)
{
    const char *inherited = facts->inherited ? env_get(facts->inherited, name) : NULL;
    return text_or(env_get(&facts->job->env, name), text_or(inherited, recipe_variable(facts->job, name)));
}

/* Where the Python environment can be seen before the launch. */
static const struct node_facts *software_of(const struct facts *facts)
{
    return facts->surveyed ? facts->surveyed : facts->software;
}

/* ms-swift's images list their software in their tags, as in …-rocm7.2.0-vllm0.18.1-swift4.1.0. */
static const char *in_tag(struct arena *arena, const struct facts *facts, const char *name)
{
    struct strings words = text_split(arena, text_replace(arena, text_or(facts->image.name.tag, ""), "_", "-"), '-');

    for (size_t i = 0; i < words.count; i++) {
        const char *version = text_after(words.items[i], name);

        if (version && strspn(version, "0123456789") && strchr(version, '.'))
            return version;
    }
    return NULL;
}

const char *swift_rocm(struct arena *arena, const struct facts *facts, const struct node_facts *node)
{
    return node ? node->stack.torch.rocm : text_or(facts->image.listed.rocm, in_tag(arena, facts, "rocm"));
}

/* NULL if the job's requirements may change it. */
static const char *version_of(struct arena *arena, const struct facts *facts, const struct node_facts *node)
{
    if (facts->job->requirements)
        return NULL;
    return node ? env_get(&node->stack.packages, "ms-swift") : in_tag(arena, facts, "swift");
}

const char *swift_version(struct arena *arena, const struct facts *facts)
{
    return version_of(arena, facts, software_of(facts));
}

/* $ROCREADY_DATA may leave a least version empty, and then any will do. */
static bool is_older(const char *version, const char *least)
{
    return version && least && strverscmp(version, least) < 0;
}

bool swift_is_old(struct arena *arena, const struct facts *facts, const struct catalog *catalog)
{
    const struct table *renamed = &facts->swift_tables.renamed;

    if (!facts->job->recipe || facts->job->had_swift)
        return false;

    const char *version = swift_version(arena, facts);
    for (size_t row = 0; !version && row < renamed->count; row++)
        if (text_equal(table_cell(renamed, row, "of"), "ms-swift 3") &&
            recipe_option(facts->job->recipe, table_cell(renamed, row, "option")))
            return true;
    return is_older(version, catalog_threshold(catalog, "swift"));
}

static void check_vllm(const struct facts *facts, const struct node_facts *node, struct findings *out)
{
    const struct recipe *recipe = facts->job->recipe;
    bool by_default = recipe->trainer == TRAINER_MEGATRON && text_equal(recipe_text(recipe, "rlhf_type", ""), "grpo");
    const char *vllm = node ? env_get(&node->stack.packages, "vllm") : in_tag(out->arena, facts, "vllm");
    const char *rocm = swift_rocm(out->arena, facts, node);
    const char *least_vllm = catalog_threshold(out->catalog, "swift-vllm");
    const char *least_rocm = catalog_threshold(out->catalog, "sleep-rocm");

    if (facts->cpu || recipe->task != TASK_RLHF || !recipe_flag(recipe, "use_vllm", by_default))
        return;
    if (!facts->job->requirements && is_older(vllm, least_vllm))
        findings_add(out, "vllm-version", "vLLM is %s, and ms-swift asks for %s or later on AMD GPUs", vllm,
                     least_vllm);
    if (!vllm && node && env_get(&node->stack.packages, "ms-swift") && !facts->job->requirements)
        findings_add(out, "vllm-version", "the recipe generates with vLLM, which is not installed");
    if (is_older(rocm, least_rocm) && recipe_number(recipe, "sleep_level", 0).value > 0 &&
        !text_equal(recipe_text(recipe, "vllm_mode", ""), "server"))
        finding_cite(
            as_warning(findings_add(out, "vllm-sleep-mode", "vLLM's sleep mode leaks memory on ROCm %s", rocm),
                       arena_printf(out->arena, "Use ROCm %s or later, as ms-swift's image does, or `sleep_level: 0`.",
                                    least_rocm)),
            "sleep_level is set at %s", recipe_place(out->arena, recipe_option(recipe, "sleep_level")));
}

void check_swift_software(const struct facts *facts, const struct node_facts *node, struct findings *out)
{
    if (!facts->job->recipe)
        return;

    const char *version = version_of(out->arena, facts, node);
    const char *least = catalog_threshold(out->catalog, "swift");
    bool old = is_older(version, least);
    if (old && (!facts->job->had_swift || facts->software_may_differ))
        as_warning(findings_add(out, "swift-not-installed", "ms-swift is %s, and recipes are checked only from %s",
                                version, least),
                   NULL);
    else if (old)
        findings_add(out, "swift-not-installed", "ms-swift is %s, and rocready needs %s or later", version, least);
    else if (version)
        check_swift_has_options(facts, version, out);
    check_vllm(facts, node, out);
}

static void check_program(const struct facts *facts, struct findings *out)
{
    const struct stack *stack = facts->surveyed ? &facts->surveyed->stack : NULL;
    const char *program = facts->job->command.items[0];
    const char *repository = facts->image.name.repository;

    if (facts->job->requirements)
        return;
    if (stack && facts->missing_program) {
        struct finding *finding =
            findings_add(out, "swift-not-installed", "the program %s is not beside %s, nor on PATH", program,
                         text_or(stack->python, "Python"));
        if (facts->from_picture)
            finding->severity = SEVERITY_WARNING;
    } else if (stack && stack->python && !env_get(&stack->packages, "ms-swift")) {
        findings_add(out, "unchecked-environment", "%s has no ms-swift, so the program %s is another environment's",
                     stack->python, program);
    } else if (facts->image.listed.rocm && text_equal(repository, "rocm/pytorch")) {
        as_warning(findings_add(out, "swift-not-installed", "the image %s has no ms-swift", facts->image.given), NULL);
    }
}

static void check_size(const struct facts *facts, const char *name, const char *key, int count, struct findings *out)
{
    const char *given = env_get(&facts->job->env, name);
    const char *own = text_equal(key, "gpus") && recipe_asks_for_all(given) ? NULL : given;
    const char *asked = env_get(&facts->job->recipe->place, name);
    struct number number = parse_number(text_or(own, asked), 10);
    bool may_be_fewer = own && text_equal(key, "gpus");
    struct finding *finding;

    if ((!own && (!asked || recipe_asks_for_all(asked))) || (number.known && number.value == count) ||
        (may_be_fewer && number_within(number, 1, count).known))
        return;
    if (own)
        finding = findings_add(out, "invalid-recipe", "%s is %s, but the job's `%s` is %d", name, own, key, count);
    else
        finding = as_warning(findings_add(out, "setting-ignored", "%s=%s gives way to the job's `%s`, which is %d",
                                          name, asked, key, count),
                             NULL);
    finding->fix = arena_printf(out->arena, "Leave %s out: rocready sets it from `%s`.", name, key);
}

static void check_ray(const struct facts *facts, struct findings *out)
{
    static const char *const masks[] = {HIP_VISIBLE, CUDA_VISIBLE, ROCR_VISIBLE};

    for (size_t i = 0; !facts->cpu && i < COUNT_OF(masks); i++)
        /* Slurm's nodes are given none of the submitter's. */
        if (facts->surveyed ? swift_variable(facts, masks[i]) : recipe_variable(facts->job, masks[i]))
            findings_add(out, "ray-visibility", "%s is set, but Ray hands out the GPUs itself", masks[i]);
    if (job_nodes(facts->job) > 1)
        findings_add(out, "invalid-recipe", "Ray starts its own workers, so each of the %d nodes would train apart",
                     job_nodes(facts->job))
            ->fix = "Start a Ray cluster, and run the job on its head with `nodes: 1`.";
}

static struct finding *check_absolute(const struct facts *facts, const char *path, struct findings *out)
{
    bool same_there = !facts->travels && (facts->inherited || path_within(path, facts->job->folder));

    if (same_there || job_through_mounts(out->arena, facts->job, path))
        return NULL;
    return findings_add(out, "file-left-behind", "%s is a path of this machine, under none of the job's mounts", path);
}

static void check_file(const struct facts *facts, const struct recipe_file *file, struct findings *out)
{
    struct finding *finding = NULL;

    if (file->state == FILE_MISSING)
        finding =
            as_warning(findings_add(out, "missing-file", "%s is not in %s", file->typed, facts->job->workdir), NULL);
    else if (file->state == FILE_TOO_LARGE && facts->travels && !facts->job->files.count)
        finding = findings_add(out, "file-left-behind", "%s does not travel with the job, being over %d MiB",
                               file->typed, RECIPE_FILES_MAX_MIB);
    else if (file->state == FILE_ABSOLUTE)
        finding = check_absolute(facts, file->typed, out);
    if (finding)
        finding_cite(finding, "%s names it, at %s", file->option->name, recipe_place(out->arena, file->option));
}

static void check_paths(const struct facts *facts, struct findings *out)
{
    const struct recipe *recipe = facts->job->recipe;
    const struct recipe_files *files = &facts->contents->of_recipe;

    for (size_t i = 0; i < files->count; i++)
        check_file(facts, &files->items[i], out);
    if (recipe->unread)
        finding_cite(
            as_warning(findings_add(out, "not-checked", "%s could not be read, so it goes to ms-swift unchecked",
                                    recipe->config),
                       "Correct it: until then, a credential in it is not masked, and no checkpoint is resumed."),
            "%s", recipe->unread);
    else if (recipe->config && recipe->partial && *recipe->config == '/')
        findings_add(out, "not-checked", "the recipe was not checked, since %s is not on this machine", recipe->config)
            ->fix = "See that it sets output_dir to a place that outlives the run.";
    else if (text_starts(recipe->config, "/"))
        check_absolute(facts, recipe->config, out);
}

void check_swift_credentials(const struct facts *facts, struct findings *out)
{
    const struct recipe *recipe = facts->job->recipe;

    for (size_t i = 0; i < recipe->credential_count; i++) {
        const struct recipe_credential *credential = &recipe->credentials[i];
        const char *name = credential->option->name;
        const char *own =
            recipe_token_variable(facts->job, facts->inherited ? facts->inherited : &(struct strings){0}, name);
        struct finding *finding =
            findings_add(out, "secret-in-recipe", "%s is written in the recipe, and is treated as the secret %s", name,
                         credential->variable);

        finding_cite(finding, "at %s", recipe_place(out->arena, credential->option));
        if (!text_equal(own, credential->variable))
            finding_cite(finding, "ms-swift still has it in its processes' arguments, and saves it in args.json");
        if (own)
            finding->fix = arena_printf(out->arena, "Leave it out, export %s, and list that under `secrets`.", own);
    }
}

void check_swift(const struct facts *facts, struct findings *out)
{
    if (!facts->job->recipe)
        return;
    check_program(facts, out);
    check_swift_software(facts, software_of(facts), out);
    check_swift_options(facts, out);
    check_swift_credentials(facts, out);
    if (recipe_uses_ray(facts->job->recipe)) {
        check_ray(facts, out);
    } else {
        check_size(facts, "NNODES", "nodes", job_nodes(facts->job), out);
        check_size(facts, "NPROC_PER_NODE", "gpus", facts->gpus, out);
    }
    check_paths(facts, out);
}
