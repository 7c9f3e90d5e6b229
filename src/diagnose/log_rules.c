/* Which rank failed first and with what, by the end of a workload's output. explain.c looks for the cause. */
#include "diagnose/rules.h"

#include "base/plain.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* The last thing that a progress bar showed, without the rank that PyTorch puts before a traceback's lines. */
static const char *visible_text(const char *line, struct number *rank)
{
    const char *redraw;
    char *end;

    while ((redraw = strchr(line, '\r')) && redraw[1])
        line = redraw + 1;

    const char *digits = text_after(line, "[rank");
    long number = digits ? strtol(digits, &end, 10) : 0;
    const char *rest = digits ? text_after(end, "]: ") : NULL;
    *rank = (struct number){rest != NULL, number};
    return text_or(rest, line);
}

/* In torchrun's summary, the number on the first line such as "  exitcode  : -9 (pid: 12)". */
static struct number summary_number(struct arena *arena, const char *summary, const char *key)
{
    const char *value = text_field(arena, summary, key, ':');
    char *end = NULL;
    long number = value ? strtol(value, &end, 10) : 0;

    return (struct number){value && end != value, number};
}

/* Such as "W0131 12:00:00.000000 12 torch/distributed/elastic/multiprocessing/api.py:900] Sending process...". */
static bool is_torchruns(const char *line)
{
    const char *source = strstr(line, "torch/distributed/elastic/");
    return source && strstr(source, "] ") && *line != ' ';
}

/* Up to where torchrun starts on its own account, and only from the rank that failed first where lines tell. */
static void read_output(struct arena *arena, const struct strings *lines, struct workload_failure *failure)
{
    bool in_traceback = false;

    for (size_t i = 0; i < lines->count; i++) {
        struct number rank;
        const char *line = visible_text(lines->items[i], &rank);
        const char *trimmed = text_trim(arena, line);

        if (is_torchruns(line) && strstr(line, "failed (exitcode"))
            break;
        if (!*trimmed || is_torchruns(line) || (rank.known && failure->rank.known && rank.value != failure->rank.value))
            continue;
        failure->last_line = trimmed;
        if (text_starts(line, "Traceback (most recent call last):") || text_starts(line, "  File \"")) {
            in_traceback = true;
        } else if (in_traceback && *line != ' ') {
            in_traceback = false;
            failure->exception = trimmed;
            failure->last_line = NULL;
        }
    }
}

struct workload_failure read_failure(struct arena *arena, const char *log_tail)
{
    static const char *const broken_connection[] = {"Connection closed by peer", "Connection reset by peer",
                                                    "remote process exited", "DistNetworkError"};
    char *text = arena_strdup(arena, text_or(log_tail, ""));

    text[plain_lines(text, strlen(text))] = '\0';

    const char *summary = strstr(text, "\nRoot Cause (first observed failure):");
    struct strings lines = text_split(arena, text, '\n');
    struct workload_failure failure = {
        .rank = summary_number(arena, summary, "  rank"),
        .status = summary_number(arena, summary, "  exitcode"),
    };

    read_output(arena, &lines, &failure);
    for (size_t i = 0; failure.exception && failure.status.value != -SIGKILL && i < COUNT_OF(broken_connection); i++)
        failure.lost_peer |= strstr(failure.exception, broken_connection[i]) != NULL;
    return failure;
}
