/*
 * A job's log, from its frames to its verdict, its record and its reports. The part "run", "verify" or "bench" is the
 * job file. In the part "log", a line "NODE {…}" is a message, which is framed here, since a fuzzer cannot guess a
 * checksum. Other lines go as they are.
 */
#include "support/attempt.h"

#include "run/log_end.h"

#include <string.h>
#include <sys/param.h>
#include <zlib.h>

enum { PART_SIZE = 3800 };

static void send_message(struct arena *arena, const struct observer *observer, int node, size_t number,
                         const char *message)
{
    size_t parts = howmany(strlen(message), PART_SIZE);

    for (size_t part = 0; part < parts; part++) {
        const char *header = arena_printf(arena, "%d 1 %zu %zu/%zu ", node, number, part + 1, parts);
        const char *payload = arena_printf(arena, "%.*s;", PART_SIZE, message + part * PART_SIZE);
        uLong crc = crc32_z(crc32_z(0, (const Bytef *)header, strlen(header)), (const Bytef *)payload, strlen(payload));
        const char *frame = arena_printf(arena, "@rocready " NONCE " %s%08lx %s\n", header, crc, payload);

        observer->log(observer->context, node, frame, strlen(frame));
    }
}

static struct submission *submit(UNUSED struct arena *arena, UNUSED const struct launch *launch,
                                 UNUSED const struct attempt *attempt, const struct observer *observer,
                                 UNUSED struct error *err)
{
    return (struct submission *)observer;
}

static void follow(struct submission *submission, UNUSED struct event_base *loop)
{
    const struct observer *observer = (const struct observer *)submission;
    struct arena *arena = current_input()->arena;
    struct strings lines = text_split(arena, part_named("log")->bytes, '\n');

    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];

        if (*line >= '0' && *line <= '9' && text_starts(line + 1, " {")) {
            send_message(arena, observer, *line - '0', i, line + 2);
        } else {
            observer->log(observer->context, 0, line, strlen(line));
            observer->log(observer->context, 0, "\n", 1);
        }
    }
    observer->testimony(observer->context);
    observer->ended(observer->context, NULL);
}

void fuzz(struct input *input)
{
    static const struct platform replay = {.name = "kubeflow", .submit = submit, .follow = follow};
    const char *kind = part_named("verify") ? "verify" : part_named("bench") ? "bench" : "run";
    const struct cli cli = command_line(arena_printf(input->arena, "%s job.yaml --on kubeflow --dry-run", kind));
    cleanup_run struct run run = {0};
    struct runs runs;

    if (!part_named(kind) || !part_named("log"))
        return;
    write_text("job.yaml", part_named(kind)->bytes);
    if (!prepare(&cli, &runs, &run))
        return;
    run.platform = &replay;

    json_auto_t *record = carry_out(&run);
    write_file(HOME_FOLDER "/runs/0123456789ab/log", part_named("log")->bytes, part_named("log")->size);
    runs_log_end(&runs, record, 5);
}
