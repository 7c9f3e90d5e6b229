#include "cli/cli.h"

#include "base/env.h"
#include "base/json.h"
#include "base/version.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Otherwise the store or a log could be given descriptor 1, and be printed into. */
static void fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            _exit(EXIT_BAD_INPUT);
}

static int dispatch(struct cli *cli, const struct strings *words, struct error *err)
{
    if (cli_parse(cli, words, err) < 0)
        return -1;
    if (cli->command && !cli_flag(cli, "help") && !cli_flag(cli, "version"))
        return cli->command->run(cli, err);
    if (!cli_flag(cli, "version"))
        cli_print_help(cli);
    if (!cli_flag(cli, "help") && !cli_flag(cli, "version"))
        return fail(err, "no command was given");

    const char *as_of = catalog_about(cli->arena, "as_of");
    json_auto_t *about = json_pack("{ss ss}", "version", ROCREADY_VERSION, "catalog_as_of", as_of);
    if (!cli_printed_json(cli, about) && cli_flag(cli, "version"))
        print_text(&cli->out, STYLE_PLAIN, "rocready %s (catalogue as of %s)\n", ROCREADY_VERSION, as_of);
    return 0;
}

static int report_error(const struct cli *cli, const struct error *err)
{
    json_auto_t *object = json_pack("{so}", "error", json_from_text(err->message));

    cli_printed_json(cli, object);
    print_text(&cli->errors, STYLE_RED, "rocready: ");
    print_text(&cli->errors, STYLE_PLAIN, "%s\n", err->message);
    return EXIT_BAD_INPUT;
}

int main(int argc, char **argv)
{
    cleanup_arena struct arena arena = {0};
    struct cli cli = {.arena = &arena, .env = env_of_process(&arena)};
    struct strings words = {0};
    struct error err;

    /* So that a jansson that is linked dynamically goes through base/allocation.c too. */
    json_set_alloc_funcs(malloc, free);
    fill_closed_streams();
    /* What is private is made so by its mode. A mask must not shut its owner out too. */
    umask(umask(0) & ~(mode_t)S_IRWXU);
    /* Inherited as ignored, it would make children vanish without a status. */
    signal(SIGCHLD, SIG_DFL);
    cli.out = printer_on(stdout, &cli.env);
    cli.errors = printer_on(stderr, &cli.env);
    /* Copies, because a keeper writes its title over the originals. */
    for (int i = 1; i < argc; i++)
        strings_add(&arena, &words, arena_strdup(&arena, argv[i]));

    int status = dispatch(&cli, &words, &err);
    if (status < 0)
        status = report_error(&cli, &err);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    print_text(&cli.errors, STYLE_PLAIN, "rocready: cannot write to standard output: %s\n", strerror(errno));
    return status ? status : EXIT_BAD_INPUT;
}
