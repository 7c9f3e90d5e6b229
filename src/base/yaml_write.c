#include "base/yaml_write.h"

#include "base/buffer.h"
#include "base/json.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

enum { LARGEST_DOCUMENT = 256 * MIB };

/* The emitter quotes what would break the syntax, but knows nothing of types. */
static bool could_be_mistaken(const char *text)
{
    static const char *const words[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", "=", "<<"};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return !*text || isdigit((unsigned char)*text) || strchr("~.+", *text) ||
           (*text == '-' && (isdigit((unsigned char)text[1]) || text[1] == '.' || text[1] == '_'));
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, size_t size, bool is_text)
{
    /* Quotes escape the line breaks that YAML 1.1 has and 1.2 has not. */
    bool quoted = is_text && (could_be_mistaken(text) || strchr(text, '\n') || strstr(text, "\xC2\x85") ||
                              strstr(text, "\xE2\x80\xA8") || strstr(text, "\xE2\x80\xA9"));
    yaml_event_t event;

    if (yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, (int)size, true, true,
                                     quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE))
        yaml_emitter_emit(emitter, &event);
}

static void emit_value(yaml_emitter_t *emitter, json_t *value)
{
    cleanup_arena struct arena arena = {0};
    yaml_event_t event;
    const char *key;
    json_t *item;

    if (json_is_object(value)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE);
        yaml_emitter_emit(emitter, &event);
        json_object_foreach (value, key, item) {
            emit_scalar(emitter, key, strlen(key), true);
            emit_value(emitter, item);
        }
        yaml_mapping_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_array(value)) {
        yaml_sequence_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_SEQUENCE_STYLE);
        yaml_emitter_emit(emitter, &event);
        for (size_t i = 0; i < json_array_size(value); i++)
            emit_value(emitter, json_array_get(value, i));
        yaml_sequence_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_string(value)) {
        emit_scalar(emitter, json_string_value(value), json_string_length(value), true);
    } else {
        const char *text = json_to_text(&arena, value, 0);
        emit_scalar(emitter, text, strlen(text), false);
    }
}

static int collect(void *buffer, unsigned char *bytes, size_t size)
{
    return buffer_add(buffer, bytes, size);
}

char *yaml_from_json(struct arena *arena, const json_t *value)
{
    cleanup_buffer struct buffer text = {.limit = LARGEST_DOCUMENT};
    yaml_emitter_t emitter;
    yaml_event_t event;

    must_have(yaml_emitter_initialize(&emitter) ? &emitter : NULL);
    yaml_emitter_set_output(&emitter, collect, &text);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true);
    yaml_emitter_emit(&emitter, &event);
    emit_value(&emitter, (json_t *)value);
    yaml_document_end_event_initialize(&event, true);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_delete(&emitter);
    return buffer_text(&text, arena);
}
