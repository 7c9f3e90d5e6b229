#include "job/terms.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/json.h"
#include "job/keys.h"

#include <fnmatch.h>
#include <string.h>

enum { DIGEST_DIGITS = 12 };

static bool is_of_one_machine(const char *variable)
{
    static const char *const patterns[] = {
        "*_SOCKET_IFNAME",   "NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_DEBUG*",
        "*_VISIBLE_DEVICES", "*NODE_RANK",  "*MASTER_ADDR",      "*_HOST_IP",
    };

    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], variable, 0) == 0)
            return true;
    return false;
}

/* In `--node-rank 1` or `--machine_rank=1`, the number gives way to a word that is the same on all nodes. */
static json_t *without_rank(struct arena *arena, const json_t *list, int node)
{
    struct strings words = json_to_strings(arena, list);
    const char *rank = arena_printf(arena, "%d", node);

    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];

        if (i > 0 && text_equal(word, rank) && fnmatch("-*rank", words.items[i - 1], 0) == 0)
            words.items[i] = "RANK";
        else if (fnmatch(arena_printf(arena, "-*rank=%d", node), word, 0) == 0)
            words.items[i] = arena_printf(arena, "%.*sRANK", (int)(strlen(word) - strlen(rank)), word);
    }
    return json_from_strings(&words);
}

static void put_digest(struct arena *arena, json_t *terms, const char *name, const char *digest)
{
    json_put_text(terms, name, arena_copy(arena, digest, DIGEST_DIGITS));
}

static void put_files(struct arena *arena, json_t *terms, const struct job_contents *contents)
{
    json_auto_t *files = job_contents_to_json(contents);
    json_t *parts = json_object_get(files, "parts");
    const char *name;
    json_t *digest;

    if (!json_is_object(parts))
        put_digest(arena, terms, "one of the files", contents->digest);
    json_object_foreach (parts, name, digest)
        json_put(terms, arena_printf(arena, "the %s %s", text_ends(name, "/") ? "folder" : "file", name),
                 json_incref(digest));
}

json_t *job_terms(const struct job *job, const struct job_contents *contents, int node)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *asked = keys_write(job, true);
    json_t *terms = must_have(json_object());
    const char *key;
    json_t *value;

    json_put(terms, "the kind of run",
             json_pack("[ss]", job_kind_name(job->kind), text_or(level_name(job->level), "")));
    json_object_del(asked, "env");
    /* The probe compares the number that each node came to, whether or not it was asked for. */
    json_object_del(asked, "gpus");
    json_object_foreach (asked, key, value) {
        if (json_is_array(value))
            json_put(terms, key, without_rank(&arena, value, node));
        else if (json_is_string(value))
            json_put(terms, key, json_pack("[O]", value));
        else
            put_digest(&arena, terms, key, digest_json(&arena, value));
    }
    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i];
        const char *name = env_name(&arena, entry);

        if (!is_of_one_machine(name))
            put_digest(&arena, terms, arena_printf(&arena, "the variable %s", name),
                       digest_bytes(&arena, entry, strlen(entry)));
    }
    put_files(&arena, terms, contents);
    return terms;
}
