/* What is wrong with a job wherever it runs: its files, its secrets, its keys and its command. */
#include "diagnose/rules.h"

#include "base/env.h"
#include "base/path.h"
#include "job/recipe_secrets.h"
#include "job/secrets.h"

static void check_files(const struct facts *facts, struct findings *out)
{
    for (size_t i = 0; i < facts->contents->problems.count; i++)
        findings_add(out, "missing-file", "%s", facts->contents->problems.items[i]);
    if (facts->missing_program && !facts->job->recipe)
        findings_add(out, "missing-file", "the program %s was not found, or is not executable", facts->missing_program);
    if (facts->contents->git_problem)
        finding_cite(findings_add(out, "git-failed",
                                  "git could not list the files in %s, so the job has only the Python ones",
                                  facts->job->folder),
                     "%s", facts->contents->git_problem);
}

static void check_secrets(const struct facts *facts, struct findings *out)
{
    const struct strings *given = &facts->job->inline_secrets;
    const char *spelt_out = secrets_first_in_words(out->arena, facts->job);

    for (size_t i = 0; i < facts->missing_secrets.count; i++)
        findings_add(out, "missing-secret", "the secret %s is not set, or is empty", facts->missing_secrets.items[i]);
    for (size_t i = 0; i < given->count; i++)
        if (!recipe_credential(facts->job, env_name(out->arena, given->items[i])))
            findings_add(out, "secret-in-env", "%s was given as an ordinary variable, and is treated as a secret",
                         env_name(out->arena, given->items[i]));
    if (spelt_out)
        findings_add(out, "secret-in-args", "`%s` looks like a credential, which only the log and the record hide",
                     spelt_out);
}

/* A key that promises something must not be passed over in silence. */
static void check_settings(const struct facts *facts, struct findings *out)
{
    for (size_t i = 0; i < facts->unsupported.count; i++)
        findings_add(out, "unsupported-setting", "%s", facts->unsupported.items[i]);

    for (size_t i = 0; i < facts->ignored.count; i++)
        findings_add(out, "setting-ignored", "%s", facts->ignored.items[i]);
}

/* These choose an environment of their own, so the PyTorch that is checked may not be the one that runs. */
static void check_launcher(const struct facts *facts, struct findings *out)
{
    static const char *const managers[] = {"uv",    "poetry", "pdm",   "pipenv",    "pixi",
                                           "hatch", "conda",  "mamba", "micromamba"};
    const struct strings *command = &facts->job->command;

    if (facts->verify && command->count > 1 && text_equal(command->items[1], "run") &&
        TEXT_AMONG(managers, path_name(command->items[0])))
        findings_add(out, "unchecked-environment", "`%s run` may use another Python than the one that is checked",
                     command->items[0]);
}

/* What a command tells torchrun itself outranks what rocready tells it. */
static struct number ranks_asked(struct arena *arena, const struct job *job)
{
    struct strings words = {0};

    strings_extend(arena, &words, &job->command);
    if (words.count)
        strings_extend(arena, &words, &job->args);
    for (size_t i = 0; i < words.count; i++) {
        const char *rest = text_after(text_replace(arena, words.items[i], "_", "-"), "--nproc-per-node");

        if (rest)
            return parse_number(*rest ? text_after(rest, "=") : words.items[i + 1], 10);
    }
    return parse_number(env_get(&job->env, "NPROC_PER_NODE"), 10);
}

/* Ranks that use gloo may share a GPU, so this is no error. */
static void check_ranks(const struct facts *facts, struct findings *out)
{
    struct number ranks = ranks_asked(out->arena, facts->job);

    if (!facts->cpu && !facts->job->recipe && ranks.value > facts->gpus)
        findings_add(out, "duplicate-gpu", "the job starts %lld ranks on %d GPU%s, and RCCL allows one on each",
                     (long long)ranks.value, facts->gpus, text_plural(facts->gpus))
            ->severity = SEVERITY_WARNING;
}

void check_job(const struct facts *facts, struct findings *out)
{
    check_files(facts, out);
    check_secrets(facts, out);
    check_settings(facts, out);
    check_launcher(facts, out);
    check_ranks(facts, out);
    /* A recipe's checkpoints may be elsewhere, and are looked for when it starts. */
    if (facts->nothing_to_resume && !facts->job->recipe)
        findings_add(out, "nothing-to-resume",
                     "the resumed run left no outputs, so this one starts from the beginning");
}
