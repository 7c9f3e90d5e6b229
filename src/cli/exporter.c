#include "cli/commands.h"

#include "base/address.h"
#include "base/clock.h"
#include "base/json.h"
#include "exporter/exporter.h"

#include <string.h>

enum { DEFAULT_PORT = 5000 };

static void say_listening(void *context, const char *url)
{
    const struct cli *cli = context;
    json_auto_t *answer = json_pack("{ss}", "url", url);

    if (!cli_printed_json(cli, answer))
        print_text(&cli->out, STYLE_PLAIN, "serving %s\n", url);
    fflush(cli->out.stream);
}

static int serve(struct cli *cli, struct exporter *exporter, struct error *err)
{
    const char *listen = text_or(cli_value(cli, "listen"), "127.0.0.1");
    bool only_port = parse_number(listen, 10).known;
    struct address address;

    if (!address_parse(cli->arena, only_port ? arena_printf(cli->arena, "127.0.0.1:%s", listen) : listen, DEFAULT_PORT,
                       &address) ||
        !*listen)
        return fail(err, "--listen must be PORT, HOST:PORT or :PORT, not '%s'", listen);

    int ended_by = exporter_serve(exporter, address.host, address.port, say_listening, cli, err);
    return ended_by < 0 ? -1 : 128 + ended_by;
}

static int write_once(const struct cli *cli, struct exporter *exporter, const char *path, struct error *err)
{
    const char *page = exporter_page(exporter, err);

    if (!page)
        return -1;
    if (!text_equal(path, "-"))
        return file_replace(path, page, strlen(page), 0644, err);
    print_text(cli_workload_printer(cli), STYLE_PLAIN, "%s", page);
    fflush(cli->out.stream);
    return 0;
}

static int write_file(const struct cli *cli, struct exporter *exporter, const char *path, struct error *err)
{
    json_auto_t *answer = json_pack("{so}", "file", json_from_text(path));
    int64_t interval_ms = 0;

    if (cli_interval(cli, &interval_ms, err) < 0 || write_once(cli, exporter, path, err) < 0)
        return -1;
    cli_printed_json(cli, answer);
    fflush(cli->out.stream);
    while (interval_ms) {
        clock_sleep((int)interval_ms);
        if (write_once(cli, exporter, path, err) < 0)
            print_text(&cli->errors, STYLE_PLAIN, "rocready: %s\n", err->message);
    }
    return 0;
}

static int export(struct cli *cli, struct error *err)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    const char *path = cli_value(cli, "textfile");
    struct runs runs;

    if (path ? cli_flag(cli, "listen") : cli_flag(cli, "interval"))
        return fail(err, "--interval is for --textfile, and --listen is for serving instead");
    if (cli_open_source(cli, &source, err) < 0 || cli_open_runs(cli, &runs, err) < 0)
        return -1;

    cleanup_exporter struct exporter exporter = exporter_open(&source, &runs);
    return path ? write_file(cli, &exporter, path, err) : serve(cli, &exporter, err);
}

static const struct option options[] = {
    {"listen", 0, "[HOST:]PORT", "where to serve (default: 127.0.0.1:5000); :PORT is every address"},
    {"textfile", 0, "FILE", "instead, write the metrics to this file, or with -, print them"},
    {"interval", 'n', "TIME", "with --textfile, keep rewriting it this often"},
    ROOT_OPTION,
    {0},
};

const struct cli_command command_exporter = {
    .name = "exporter",
    .summary = "serve the GPUs' metrics to Prometheus",
    .usage = "[--listen [HOST:]PORT]\n--textfile FILE [--interval TIME]",
    .about = "Serves /metrics: each GPU's health, use, memory, heat, power and errors, under the names of AMD's "
             "device-metrics-exporter, and the recorded runs by verdict and cause. It has no authentication, so it "
             "listens on loopback unless told otherwise.",
    .options = options,
    .run = export,
};
