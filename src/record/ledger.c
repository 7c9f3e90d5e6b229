#include "record/ledger.h"

#include "base/file.h"
#include "base/path.h"
#include "job/contents.h"
#include "record/portable.h"
#include "record/validate.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Once parsed, a value takes 40 to 250 bytes. A `verify` of 4,096 nodes of eight GPUs has fewer. */
enum { MOST_VALUES = 8 * 1000 * 1000 };

struct ledger_line {
    const char *order;
    const char *text;
};

/* jansson reads each value. Only the punctuation around the records is read here, to know the line of each. */
struct reader {
    const char *at;
    const char *end;
    int line;
    json_t *stories; /* by id */
    const struct record_visitor *visitor;
};

static json_t *story_of(const json_t *record)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *story =
        json_pick(record, (const char *[]){"state", "verdict", "job_fingerprint", "fingerprint", "finished_at", NULL});

    return json_from_text(json_to_text(&arena, story, JSON_COMPACT));
}

static int fail_conflict(const json_t *record, const char *where, struct error *err)
{
    return fail(err, "run %s is %s too, with another verdict, fingerprint or time; one of the two has been edited",
                record_id(record), where);
}

int ledger_check_same(const json_t *record, const json_t *other, const char *where_other_is, struct error *err)
{
    json_auto_t *one = story_of(record);
    json_auto_t *another = story_of(other);

    return json_equal(one, another) ? 0 : fail_conflict(record, where_other_is, err);
}

/* Returns 1 if the run had not been seen, and 0 if it had. */
static int note_story(json_t *stories, const json_t *record, const char *where, struct error *err)
{
    json_auto_t *story = story_of(record);
    const json_t *earlier = json_object_get(stories, record_id(record));

    if (earlier)
        return json_equal(earlier, story) ? 0 : fail_conflict(record, where, err);
    json_put(stories, record_id(record), json_incref(story));
    return 1;
}

static void advance(struct reader *reader, size_t size)
{
    for (; size > 0; size--)
        reader->line += *reader->at++ == '\n';
}

static bool take(struct reader *reader, const char *mark)
{
    advance(reader, strspn(reader->at, " \t\r\n"));
    if (!text_starts(reader->at, mark))
        return false;
    advance(reader, strlen(mark));
    return true;
}

static int fail_expected(struct reader *reader, const char *what, struct error *err)
{
    if (take(reader, "<<<<<<<") || take(reader, "=======") || take(reader, ">>>>>>>"))
        return fail(err, "a merge conflict is unresolved; delete its marker lines, and keep the records of both sides");
    return fail(err, "expected %s%s", what, reader->at == reader->end ? ", but the file ends" : "");
}

struct feed {
    const char *at;
    const char *end;
    size_t values; /* about; a comma within a text counts too */
};

static size_t feed_parser(void *buffer, size_t room, void *context)
{
    struct feed *feed = context;
    size_t size = MIN(room, (size_t)(feed->end - feed->at));

    memcpy(buffer, feed->at, size);
    for (size_t i = 0; i < size; i++, feed->at++)
        feed->values += *feed->at == ',' || *feed->at == '{' || *feed->at == '[';
    return feed->values > MOST_VALUES ? 0 : size;
}

/* A new reference to the next value, and how many bytes it takes. The reader stays at its start. */
static json_t *peek_value(struct reader *reader, const char *what, size_t *size, struct error *err)
{
    json_error_t problem;

    take(reader, "");
    if (strchr("<=>", *reader->at)) {
        fail_expected(reader, what, err);
        return NULL;
    }

    struct feed feed = {reader->at, reader->end, 0};
    json_t *value = json_load_callback(feed_parser, &feed,
                                       JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &problem);
    *size = (size_t)problem.position;
    if (!value && feed.values > MOST_VALUES) {
        error_set(err, "a record has over %d values", MOST_VALUES);
    } else if (!value) {
        reader->line += problem.line > 0 ? problem.line - 1 : 0;
        error_set(err, "not valid JSON: %s", problem.text);
    }
    return value;
}

static int read_record(struct reader *reader, struct error *err)
{
    size_t size;
    json_auto_t *record = peek_value(reader, "a record or ']'", &size, err);

    if (!record || record_validate(record, err) < 0)
        return -1;

    int is_new = note_story(reader->stories, record, "earlier in this file", err);
    if (is_new < 0 || (is_new && reader->visitor->visit(reader->visitor->context, record, err) < 0))
        return -1;
    advance(reader, size);
    return 0;
}

/* The comma may be missing: when both sides of a merge have a new first record, neither brings one. */
static int read_records(struct reader *reader, struct error *err)
{
    if (!take(reader, "["))
        return fail_expected(reader, "a list of records", err);
    while (!take(reader, "]")) {
        take(reader, ",");
        if (read_record(reader, err) < 0)
            return -1;
    }
    return 0;
}

static int fail_format(struct error *err)
{
    return fail(err, "the file is not in format %d; a newer rocready may read it", RECORD_FORMAT);
}

/* A formatter that sorts keys puts the format last, behind records that this version cannot read. */
static bool ends_in_later_format(const struct reader *reader)
{
    static const char key[] = "\"" RECORDS_FILE_KEY "\"";
    const char *found = strstr(reader->at, key);
    const char *value = found ? found + strlen(key) : "";

    return strtol(value + strspn(value, ": \t\r\n"), NULL, 10) > RECORD_FORMAT;
}

static int read_member(struct reader *reader, bool *had_records, struct error *err)
{
    size_t size;
    json_auto_t *key = peek_value(reader, "a key", &size, err);

    if (!key)
        return -1;
    advance(reader, size);
    if (!json_is_string(key) || !take(reader, ":"))
        return fail_expected(reader, "a key and ':'", err);
    if (text_equal(json_string_value(key), "records")) {
        *had_records = true;
        if (read_records(reader, err) == 0)
            return 0;
        return ends_in_later_format(reader) ? fail_format(err) : -1;
    }

    json_auto_t *value = peek_value(reader, "a value", &size, err);
    if (!value)
        return -1;
    if (text_equal(json_string_value(key), RECORDS_FILE_KEY) && json_integer_value(value) != RECORD_FORMAT)
        return fail_format(err);
    advance(reader, size);
    return 0;
}

static int read_whole(struct reader *reader, struct error *err)
{
    bool had_records = false;

    take(reader, "\xEF\xBB\xBF");
    if (!take(reader, "{"))
        return fail_expected(reader, "the JSON object that `rocready records --export` writes", err);
    do {
        if (read_member(reader, &had_records, err) < 0)
            return -1;
    } while (take(reader, ","));
    if (!take(reader, "}"))
        return fail_expected(reader, "',' or '}'", err);
    if (!had_records)
        return fail(err, "there is no list of `records`; `rocready records --export` writes one");
    take(reader, "");
    return reader->at == reader->end ? 0 : fail_expected(reader, "the end of the file", err);
}

int ledger_read(const char *path, const struct record_visitor *visitor, struct error *err)
{
    cleanup_buffer struct buffer file = {.limit = LEDGER_MAX_MIB * MIB};
    json_auto_t *stories = json_object();

    if (file_read(path, &file, err) < 0)
        return -1;

    const char *text = text_or(file.data, "");
    struct reader reader = {text, text + file.size, 1, stories, visitor};
    return read_whole(&reader, err) < 0 ? fail_context(err, "%s:%d", path, reader.line) : 0;
}

void ledger_free(struct ledger *ledger)
{
    json_decref(ledger->stories);
}

static int fail_size(struct error *err)
{
    return fail(err, "the records come to over %d MiB; name the runs whose jobs you want", LEDGER_MAX_MIB);
}

int ledger_add(struct ledger *ledger, const json_t *record, struct error *err)
{
    if (!ledger->stories)
        ledger->stories = must_have(json_object());

    int is_new = note_story(ledger->stories, record, "in the file", err);
    if (is_new <= 0)
        return is_new;

    json_auto_t *portable = record_portable(record);
    const struct ledger_line line = {
        arena_printf(ledger->arena, "%s %s", text_or(json_text_at(record, "created_at"), ""), record_id(record)),
        json_to_text(ledger->arena, portable, JSON_COMPACT),
    };
    *ARENA_APPEND(ledger->arena, ledger->lines, ledger->count) = line;
    ledger->size += strlen(line.text);
    return ledger->size > LEDGER_MAX_MIB * MIB ? fail_size(err) : 0;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(((const struct ledger_line *)a)->order, ((const struct ledger_line *)b)->order);
}

int ledger_write(struct ledger *ledger, const char *path, struct error *err)
{
    cleanup_buffer struct buffer file = {.limit = LEDGER_MAX_MIB * MIB};
    json_auto_t *empty = json_pack("{si s[]}", RECORDS_FILE_KEY, RECORD_FORMAT, "records");
    const char *frame = json_to_text(ledger->arena, empty, 0);
    const char *closing = strrchr(frame, ']');
    bool fits = buffer_add(&file, frame, (size_t)(closing - frame));
    struct stat old;

    if (ledger->count)
        qsort(ledger->lines, ledger->count, sizeof *ledger->lines, compare_lines);
    for (size_t i = 0; fits && i < ledger->count; i++)
        fits = buffer_add_text(&file, i ? "\n," : "\n ") && buffer_add_text(&file, ledger->lines[i].text);
    if (!fits || !buffer_add_text(&file, arena_printf(ledger->arena, "\n%s\n", closing)))
        return fail_size(err);

    /* Through a link, not over it. */
    return file_replace(text_or(path_real(ledger->arena, path), path), file.data, file.size,
                        stat(path, &old) == 0 ? old.st_mode & 0777 : 0666, err);
}
