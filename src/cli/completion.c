#include "cli/commands.h"

#include "base/embedded.h"
#include "base/json.h"
#include "cli/complete.h"

/* The scripts in completions/ read this: a word on each line, perhaps with a tab and what it means; or ":files". */
static int print_candidates(const struct cli *cli)
{
    struct strings words = cli->operands.count ? cli->operands : STRINGS(cli->arena, "");
    struct completion found = complete(cli, &words);
    struct strings candidates = {0};

    for (size_t i = 0; i < found.count; i++)
        strings_add(cli->arena, &candidates, found.candidates[i].word);

    json_auto_t *answer = json_pack("{so sb}", "candidates", json_from_strings(&candidates), "files", found.files);
    if (cli_printed_json(cli, answer))
        return 0;
    for (const struct candidate *next = found.candidates; next && next < found.candidates + found.count; next++)
        fprintf(cli->out.stream, "%s%s%s\n", next->word, next->about ? "\t" : "", text_or(next->about, ""));
    if (found.files)
        fputs(":files\n", cli->out.stream);
    return 0;
}

static int completion(struct cli *cli, struct error *err)
{
    if (cli_flag(cli, "words"))
        return print_candidates(cli);
    if (cli->operands.count != 1)
        return fail(err, "name one shell: bash, zsh or fish");

    const char *shell = cli_operand(cli, 0);
    const struct embedded_file *script =
        embedded_find(arena_printf(cli->arena, "src/cli/completions/rocready.%s", shell));
    if (!script)
        return fail(err, "there are completions for bash, zsh and fish, but not for '%s'", shell);

    json_auto_t *answer = json_pack("{ss}", "script", script->text);
    if (!cli_printed_json(cli, answer))
        fputs(script->text, cli->out.stream);
    return 0;
}

static const struct option options[] = {
    {"words", 0, NULL, "instead, list what the last of these words could become; the scripts ask this"},
    {0},
};

const struct cli_command command_completion = {
    .name = "completion",
    .summary = "print the script that completes rocready's words in a shell",
    .usage = "bash|zsh|fish\n--words -- WORD...",
    .about = "The .deb and `make install` put these scripts where the shells find them. After any other install, add "
             "one line to the shell's start-up file:\n\n"
             "  bash  source <(rocready completion bash)\n"
             "  zsh   source <(rocready completion zsh)    (after compinit)\n"
             "  fish  rocready completion fish | source",
    .options = options,
    .most_operands = ANY_NUMBER,
    .run = completion,
};
