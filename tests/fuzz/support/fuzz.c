#include "fuzz.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "qualify/compare.h"
#include "record/proof.h"
#include "report/changes.h"
#include "report/page/page.h"
#include "report/records.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEPARATOR "\n=== "

static struct input input;
static struct arena lasting;
static const char *scratch;
static struct error refusal;

void turn_away(const char *why)
{
    error_set(&refusal, "%s", why);
}

const char *why_turned_away(void)
{
    return *refusal.message ? refusal.message : NULL;
}

void broken(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: it is not so that %s\n", file, line, condition);
    abort();
}

struct input *current_input(void)
{
    return &input;
}

static void split_parts(void)
{
    const char *end = input.whole.bytes + input.whole.size;
    const char *name = text_after(input.whole.bytes, &SEPARATOR[1]);

    while (name) {
        const char *next = memmem(name, (size_t)(end - name), SEPARATOR, strlen(SEPARATOR));
        const char *stop = next ? next : end;
        const char *line_end = memchr(name, '\n', (size_t)(stop - name));
        const char *body = line_end ? line_end + 1 : stop;

        *ARENA_APPEND(input.arena, input.parts, input.count) = (struct part){
            .name = arena_copy(input.arena, name, (size_t)((line_end ? line_end : stop) - name)),
            .bytes = arena_copy(input.arena, body, (size_t)(stop - body)),
            .size = (size_t)(stop - body),
        };
        name = next ? next + strlen(SEPARATOR) : NULL;
    }
}

struct part *part_named(const char *start)
{
    for (size_t i = 0; i < input.count; i++)
        if (text_starts(input.parts[i].name, start))
            return &input.parts[i];
    return NULL;
}

void write_file(const char *name, const char *bytes, size_t size)
{
    const char *path = path_join(input.arena, scratch, name);
    struct error ignored;

    if (*name != '/' && !strstr(name, "..") && folder_create(path_parent(input.arena, path), 0700, &ignored) == 0)
        file_create(path, bytes, size, 0700, &ignored);
}

void write_text(const char *name, const char *text)
{
    write_file(name, text, strlen(text));
}

void write_parts(void)
{
    for (size_t i = 0; i < input.count; i++)
        write_file(input.parts[i].name, input.parts[i].bytes, input.parts[i].size);
}

static ssize_t check_printed(UNUSED void *cookie, const char *bytes, size_t size)
{
    REQUIRE(!memchr(bytes, '\033', size));
    return (ssize_t)size;
}

struct printer checked_printer(void)
{
    static FILE *stream;

    if (!stream) {
        stream = must_have(fopencookie(NULL, "w", (cookie_io_functions_t){.write = check_printed}));
        setvbuf(stream, NULL, _IONBF, 0);
    }
    return (struct printer){.stream = stream, .width = input.whole.size % 2 ? 0 : 20 + input.whole.size % 100};
}

static void add_slurm_variables(struct strings *env)
{
    const struct part *part = part_named("VARIABLES");
    struct strings lines = text_split(input.arena, part ? part->bytes : NULL, '\n');

    for (size_t i = 0; i < lines.count; i++)
        if (strchr(lines.items[i], '=') &&
            (text_starts(lines.items[i], "SLURM_") || text_starts(lines.items[i], "SBATCH_")))
            strings_add(input.arena, env, lines.items[i]);
}

struct cli command_line(const char *words)
{
    struct arena *arena = input.arena;
    struct strings list = text_split(arena, words, ' ');
    struct cli cli = {.arena = arena, .out = checked_printer(), .errors = checked_printer()};
    struct error err;

    cli.env = STRINGS(arena, "HF_TOKEN=not-a-real-token", "SALAD_API_KEY=not-a-real-key", "SALAD_ORGANIZATION=acme",
                      "SALAD_API_URL=http://127.0.0.1:1", "ROCREADY_DOCKER_HUB_URL=http://127.0.0.1:1");
    env_set(arena, &cli.env, "HOME", scratch);
    env_set(arena, &cli.env, "TMPDIR", scratch);
    env_set(arena, &cli.env, "PATH", path_join(arena, scratch, "bin"));
    add_slurm_variables(&cli.env);
    REQUIRE(cli_parse(&cli, &list, &err) == 0);
    return cli;
}

int command_with(const char *name, const char *value, const char *words)
{
    struct cli cli = command_line(words);
    struct error err = {0};

    if (name)
        env_set(input.arena, &cli.env, name, value);

    int status = cli.command->run(&cli, &err);
    REQUIRE(status >= 0 || *err.message);
    if (getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "%s: %d %s\n", words, status, status < 0 ? err.message : "");
    return status;
}

int command(const char *words)
{
    return command_with(NULL, NULL, words);
}

void show_record(json_t *record)
{
    const struct printer printer = checked_printer();
    json_auto_t *list = json_pack("[o]", record_summary(record));
    json_auto_t *nothing = json_pack("{ss}", "id", "000000000000");
    json_auto_t *comparison = compare_records(nothing, record);
    json_auto_t *shown = NULL;
    const struct outline pages[] = {page_of_record(input.arena, record, "the end of a log", &shown),
                                    page_of_runs(input.arena, list, false)};

    report_result(&printer, record);
    report_record(&printer, record);
    report_runs(&printer, list);
    report_comparison(&printer, comparison);
    record_likeness(input.arena, record);
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        outline_print_markdown(printer.stream, &pages[i]);
        outline_print_html(printer.stream, &pages[i]);
    }
}

static void remove_scratch(void)
{
    struct error ignored;
    folder_remove(path_parent(&lasting, scratch), &ignored);
}

/* A job is named after its folder, so that has the same name each time. */
static void make_scratch(void)
{
    const char *top = mkdtemp(arena_printf(&lasting, "%s/rocready-fuzz-XXXXXX", text_or(getenv("TMPDIR"), "/tmp")));

    REQUIRE(top);
    scratch = path_join(&lasting, top, "job");
    REQUIRE(mkdir(scratch, 0700) == 0 && chdir(scratch) == 0 && atexit(remove_scratch) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    cleanup_arena struct arena arena = {0};
    struct error err;

    if (!scratch)
        make_scratch();
    input = (struct input){.arena = &arena, .whole = {.bytes = arena_copy(&arena, bytes, size), .size = size}};
    *refusal.message = '\0';
    split_parts();
    world_reset();
    fuzz(&input);

    struct strings left = folder_list(&arena, scratch);
    for (size_t i = 0; i < left.count; i++)
        REQUIRE(folder_remove(path_join(&arena, scratch, left.items[i]), &err) == 0);
    input = (struct input){0};
    return 0;
}
