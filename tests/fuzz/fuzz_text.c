/* The small parsers, each given the same text. What has an inverse must come back as it went in. */
#include "support/fuzz.h"

#include "base/address.h"
#include "base/clock.h"
#include "base/document.h"
#include "base/http_exchange.h"
#include "base/image_name.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/path.h"
#include "base/redact.h"
#include "base/url.h"
#include "base/utf8.h"
#include "base/yaml_write.h"
#include "catalog/poses.h"
#include "catalog/table.h"
#include "cli/complete.h"
#include "diagnose/containers.h"
#include "diagnose/offer.h"
#include "install/login.h"
#include "machine/conditions.h"
#include "machine/gathered.h"
#include "machine/metrics.h"
#include "platform/kubeflow/log_cursor.h"
#include "platform/kubeflow/scheduling.h"
#include "platform/pod.h"
#include "qualify/pinning.h"
#include "report/gpus.h"
#include "stack/packages.h"
#include "stack/stack.h"

#include <string.h>

static void read_amounts(struct arena *arena, const char *text)
{
    const struct number amounts[] = {parse_number(text, 10), parse_number(text, 16), parse_size(text),
                                     parse_duration(text),   parse_cores(text),      parse_money(text)};
    json_auto_t *quantity = json_from_text(text);
    struct number time = timestamp_parse(text);

    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        REQUIRE(!amounts[i].known || amounts[i].value >= 0);
        format_size(arena, amounts[i].value);
        format_duration(arena, amounts[i].value);
        format_money(arena, amounts[i].value);
    }
    REQUIRE(quantity_amount(quantity) >= 0);
    timestamp_of(arena, time.value);
    cpu_list_has(text, 3);
}

static void read_versions(struct arena *arena, const char *text)
{
    catalog_rocm_of_hip(arena, lasting_catalog(), text);
    torch_from_version_py(arena, lasting_catalog(), text);
    override_target(arena, text);
    package_name(arena, text);
    if (strlen(text) < 40)
        product_named_in(arena, lasting_catalog(), text);
}

static void read_names(struct arena *arena, const char *text)
{
    struct image_name name;
    struct image_name again;
    struct url url;
    struct error err;

    if (image_name_parse(arena, text, &name, &err) == 0 &&
        image_name_parse(arena, image_name_in_full(arena, &name), &again, &err) == 0)
        REQUIRE(text_equal(name.registry, again.registry) && text_equal(name.repository, again.repository) &&
                text_equal(image_name_version(&name), image_name_version(&again)));
    if (url_parse(arena, text, &url, &err) == 0)
        REQUIRE(url_same_origin(&url, &url) && !strchr(url.host, '@') && (*url.host || !url_is_loopback(&url)));
    if (url_check(text, &err) == 0 && url_credentials(arena, text)) {
        cleanup_fd int netrc = login_open(arena, text, &(struct strings){0}, &err);

        REQUIRE(netrc >= 0 && !url_credentials(arena, url_masked(arena, text, "")));
    }
    job_set_variable(arena, &(struct job){0}, text, &err);
    if (pod_is_claim(text))
        pod_parse_claim(arena, text, &(struct claim){0}, &err);
    image_pinning(arena, text);
    address_parse(arena, text, 1, &(struct address){0});
    path_tidy(arena, path_join(arena, "/a", text));
    explain_pull(arena, "image", text);
    explain_build(arena, text, text);
    explain_container(arena, &(struct container_end){"python3", true, .status = 125, .said = text});
}

static void read_encodings(struct arena *arena, const struct part *whole)
{
    cleanup_buffer struct buffer unpacked = {.limit = MIB};
    const char *redacted = redact_text(arena, whole->bytes, &(struct alias){"/home/me", "~"}, 1);
    json_auto_t *repaired = json_string(utf8_repair(arena, whole->bytes));
    size_t size = 0;
    const char *decoded = base64_decode(arena, base64_encode(arena, whole->bytes, whole->size), &size);

    REQUIRE(decoded && size == whole->size && memcmp(decoded, whole->bytes, size) == 0);
    REQUIRE(repaired && !strpbrk(utf8_printable(arena, whole->bytes), "\033\r\b"));
    REQUIRE(text_equal(redacted, redact_text(arena, redacted, &(struct alias){"/home/me", "~"}, 1)));
    utf8_shorten(arena, whole->bytes, 10);
    utf8_from_file(arena, whole->bytes, &size);
    unpack_text(whole->bytes, &unpacked);
}

static void read_document(struct arena *arena, const struct part *whole)
{
    struct error err;
    const struct node *top = document_parse(arena, "input", whole->bytes, whole->size, &err);

    REQUIRE(top || text_starts(err.message, "input"));
    if (!top)
        return;

    json_auto_t *value = node_to_json(top);
    json_auto_t *typed = pod_typed(top);
    const char *written = yaml_from_json(arena, value);
    const struct node *again = document_parse(arena, "output", written, strlen(written), &err);
    json_auto_t *back = again ? node_to_json(again) : NULL;

    REQUIRE(again ? json_equal(value, back) : strlen(written) > DOCUMENT_MAX_MIB * MIB);
    yaml_from_json(arena, typed);
}

static void read_tables(struct arena *arena, const struct part *whole)
{
    struct table table = {.key_columns = 1};
    struct gathered gathered = {0};
    struct error err;

    if (table_add(arena, &table, "first", "a\tb\tc\n1\t2\t3\n", &err) == 0)
        table_add(arena, &table, "second", whole->bytes, &err);
    for (size_t row = 0; row < table.count; row++)
        table_cell(&table, row, "c");
    if (gathered_unpack(arena, whole->bytes, whole->size, &gathered, &err) == 0)
        gathered_list(arena, &gathered, gathered_resolve(arena, &gathered, "a/b", true));
    metrics_decode(memcpy(arena_alloc(arena, whole->size, 1), whole->bytes, whole->size), whole->size);
}

/* Twice, as after a lost connection. */
static void read_pod_log(struct arena *arena, const struct part *whole)
{
    struct log_cursor cursor = {0};

    for (int pass = 0; pass < 2; pass++) {
        cleanup_buffer struct buffer fresh = {.limit = whole->size + 1};

        log_cursor_rewind(arena, &cursor);
        log_cursor_feed(&cursor, whole->bytes, whole->size, &fresh);
    }
}

/* In place of libcurl: it notes the functions that it is to call, and every answer has the status 200. */
static struct {
    curl_write_callback header;
    curl_write_callback body;
} callbacks;

static CURLcode note_option(UNUSED CURL *handle, CURLoption option, ...)
{
    va_list value;

    va_start(value, option);
    if (option == CURLOPT_HEADERFUNCTION || option == CURLOPT_WRITEFUNCTION)
        *(option == CURLOPT_HEADERFUNCTION ? &callbacks.header : &callbacks.body) = va_arg(value, curl_write_callback);
    va_end(value);
    return CURLE_OK;
}

static CURLcode give_status(UNUSED CURL *handle, CURLINFO info, ...)
{
    va_list value;

    va_start(value, info);
    *va_arg(value, long *) = 200;
    va_end(value);
    return CURLE_OK;
}

static struct curl_slist *keep_no_list(UNUSED struct curl_slist *list, UNUSED const char *text)
{
    static struct curl_slist none;
    return &none;
}

/* libcurl gives one header at a time, with no NUL after it. */
static void read_http_answer(struct arena *arena, const struct part *whole)
{
    struct http_session session = {
        .curl = {.easy_setopt = note_option, .easy_getinfo = give_status, .slist_append = keep_no_list}};
    struct http_exchange exchange;
    bool in_body = false;

    http_exchange_open(&exchange, &session, NULL, &(struct http_request){.url = "http://127.0.0.1:1/"});
    for (size_t at = 0, size; at < whole->size; at += size) {
        const char *end = memchr(whole->bytes + at, '\n', whole->size - at);

        size = end ? (size_t)(end - whole->bytes) + 1 - at : whole->size - at;
        char *line = memcpy(arena_alloc(arena, size, 1), whole->bytes + at, size);
        REQUIRE((in_body ? callbacks.body : callbacks.header)(line, 1, size, &exchange) == size || exchange.problem);
        in_body |= size == 2 && *line == '\r';
    }

    const struct http_answer answer = http_exchange_answer(&exchange, CURLE_OK);
    for (size_t i = 0; i < answer.headers.count; i++)
        REQUIRE(strstr(answer.headers.items[i], ": "));
    http_header(&answer, "location");
    json_decref(http_json(&answer));
    buffer_free(&exchange.body);
    arena_free(&exchange.arena);
}

/* The words are only parsed and completed. */
static void read_command_line(struct arena *arena, const char *text)
{
    struct strings words = text_split(arena, text, ' ');
    struct cli cli = {.arena = arena};
    struct error err;

    if (cli_parse(&cli, &words, &err) == 0)
        cli_targets(&cli, &(struct strings){0}, &err);
    if (words.count && strlen(text) < 100) {
        cli = command_line("completion bash");
        complete(&cli, &words);
    }
    column_choice_read(arena, text, &(struct column_choice){0}, &err);
}

void fuzz(struct input *input)
{
    read_amounts(input->arena, input->whole.bytes);
    read_versions(input->arena, input->whole.bytes);
    read_names(input->arena, input->whole.bytes);
    read_encodings(input->arena, &input->whole);
    read_document(input->arena, &input->whole);
    read_tables(input->arena, &input->whole);
    read_pod_log(input->arena, &input->whole);
    read_http_answer(input->arena, &input->whole);
    read_command_line(input->arena, input->whole.bytes);
}
