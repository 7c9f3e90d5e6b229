#include "job/terms.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/json.h"
#include "base/path.h"
#include "base/redact.h"
#include "job/keys.h"
#include "job/secrets.h"

#include <fnmatch.h>
#include <string.h>

enum { DIGEST_DIGITS = 12 };

/* What is one node's own. Where a pointer to it is NULL, words stay as they are. */
struct place {
    const char *rank;
    const char *folder;
};

static bool is_of_one_machine(const char *variable)
{
    static const char *const patterns[] = {
        "*_SOCKET_IFNAME", "NCCL_IB_HCA",     "NCCL_IB_GID_INDEX", "NCCL_TOPO_FILE",
        "NCCL_DEBUG*",     "UCX_NET_DEVICES", "*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
        "*NODE_RANK",      "*MASTER_ADDR",    "*_HOST_IP",
    };

    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], variable, 0) == 0)
            return true;
    return false;
}

static bool is_like(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

/* A word may be NAME=VALUE, or else the value of the one `before` it. */
static const char *spell(struct arena *arena, const struct place *place, const char *before, const char *word)
{
    if (!place)
        return word;

    const char *equals = strrchr(word, '=');
    const char *name = equals ? arena_copy(arena, word, (size_t)(equals - word)) : before;
    bool names_rank = is_like(name, "*rank") || is_like(name, "*node?id") || is_like(name, "*node?index");

    if ((names_rank && text_equal(equals ? equals + 1 : word, place->rank)) || is_like(name, "*master?addr"))
        return arena_printf(arena, "%s=OWN", name);
    return text_replace(arena, word, place->folder, "FOLDER");
}

/* A script for `sh -c` is taken apart too. These words cross the network, and are logged if they differ. */
static json_t *spell_words(struct arena *arena, const struct job *job, const struct place *place, const json_t *list)
{
    const struct strings whole = json_to_strings(arena, list);
    const struct strings credentials = secrets_in_words(arena, job);
    const char *line = redact_values(arena, strings_join(arena, &whole, " "), &credentials);
    const struct strings words = text_split(arena, text_replace(arena, line, "\n", " "), ' ');
    struct strings spelt = {0};

    for (size_t i = 0; whole.count && i < words.count; i++)
        strings_add(arena, &spelt, spell(arena, place, i ? words.items[i - 1] : "", words.items[i]));
    return json_from_strings(&spelt);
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

static json_t *spell_terms(const struct job *job, const struct job_contents *contents, const struct place *place)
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
            json_put(terms, key, spell_words(&arena, job, place, value));
        else if (json_is_string(value))
            json_put(terms, key, json_pack("[O]", value));
        else
            put_digest(&arena, terms, key, digest_json(&arena, value));
    }
    for (size_t i = 0; i < job->env.count; i++) {
        const char *name = env_name(&arena, job->env.items[i]);
        const char *entry = spell(&arena, place, "", job->env.items[i]);

        if (!is_of_one_machine(name))
            put_digest(&arena, terms, arena_printf(&arena, "the variable %s", name),
                       digest_bytes(&arena, entry, strlen(entry)));
    }
    put_files(&arena, terms, contents);
    /* A node that has a job file of its own takes this one for an ordinary file. */
    if (place && job->file)
        json_put(terms, arena_printf(&arena, "the file %s", path_name(job->file)), json_true());
    return terms;
}

json_t *job_terms(const struct job *job, const struct job_contents *contents, int node)
{
    cleanup_arena struct arena arena = {0};
    const struct place place = {arena_printf(&arena, "%d", node), job->folder};

    return must_have(json_pack("{so so}", "literal", spell_terms(job, contents, NULL), "portable",
                               spell_terms(job, contents, &place)));
}
