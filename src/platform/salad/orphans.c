#include "platform/salad/orphans.h"

#include "base/clock.h"
#include "base/json.h"
#include "platform/salad/claims.h"
#include "platform/salad/group.h"
#include "platform/salad/pace.h"

enum {
    /* A group may yet appear this long after it was asked for, if nobody heard the answer. */
    IN_DOUBT_MS = 3600 * 1000,
    MOST_DELETES = 8,
};

/* The claim's own organization and project, but never its address: the key goes only where it is told to now. */
static struct salad_reply ask_about(struct salad_client *client, const struct claim *claim, const char *method,
                                    const char *path)
{
    const struct salad_account *asking = client->account;
    struct salad_account account = *asking;

    account.organization = claim->organization;
    account.project = claim->project;
    client->account = &account;

    const char *group = salad_group_path(client->arena, &account, claim->group, "");
    struct salad_reply reply = salad_ask(
        client, &(struct salad_call){method, text_or(path, group), .key = text_equal(method, "GET") ? "" : NULL});
    client->account = asking;
    return reply;
}

/* Returns 1 with the group's status, or 0 if there is no such group; then the claim is dropped. */
static int look_for(struct salad_client *client, const struct claim *claim, const char **status, struct error *err)
{
    if (!text_equal(claim->url, client->account->url))
        return fail(err, "it was made at %s, which is not what SALAD_API_URL names now", claim->url);

    cleanup_reply struct salad_reply group = ask_about(client, claim, "GET", NULL);
    if (group.outcome == SALAD_DONE) {
        *status = json_copy_text_at(client->arena, json_object_get(group.json, "current_state"), "status");
        return 1;
    }
    if (group.outcome != SALAD_ABSENT)
        return fail(err, "%s", group.problem);

    cleanup_reply struct salad_reply quotas = ask_about(client, claim, "GET", "/quotas");
    if (quotas.outcome == SALAD_ABSENT)
        return fail(err, "this key cannot see its organization, %s", claim->organization);
    if (quotas.outcome != SALAD_DONE)
        return fail(err, "%s", quotas.problem);
    if (claim->seen || timestamp_now_ms() - claim->made_at > IN_DOUBT_MS)
        claim_drop(client->account, claim->group);
    return 0;
}

/* A delete may be accepted and yet not happen. Returns whether there was a group. */
static int delete_until_gone(struct salad_client *client, struct claim claim, struct error *err)
{
    const char *status;

    for (int deletes = 0;; deletes++) {
        int found = look_for(client, &claim, &status, err);

        if (found <= 0)
            return found < 0 ? -1 : deletes > 0;
        if (deletes == MOST_DELETES)
            return fail(err, "SaladCloud still has it, though it was told %d times to delete it", deletes);
        claim.seen = true;
        if (deletes)
            clock_sleep((int)pace_after_trouble(client->account, deletes));

        cleanup_reply struct salad_reply reply = ask_about(client, &claim, "DELETE", NULL);
        if (reply.outcome == SALAD_REFUSED && reply.status != 400)
            return fail(err, "%s", reply.problem);
    }
}

static json_t *describe(struct arena *arena, const struct claim *claim, const char *status, const char *doubt)
{
    json_t *orphan = json_pack("{ss ss ss sb}", "run", claim->run, "organization", claim->organization, "project",
                               claim->project, "kept", claim->kept);
    const char *what = arena_printf(arena, "the container group %s, %s run %s,", claim->group,
                                    claim->kept ? "kept by" : "an orphan of", claim->run);
    const char *price =
        claim->price.known ? arena_printf(arena, "%s an hour", format_money(arena, claim->price.value)) : "money";

    json_put_text(orphan, "group", claim->group);
    json_put_text(orphan, "status", status);
    json_put(orphan, "price", json_from_money(claim->price));
    json_put_text(orphan, "summary",
                  doubt ? arena_printf(arena, "%s may still cost %s: %s", what, price, doubt)
                        : arena_printf(arena, "%s is %s; it costs %s while it runs", what,
                                       text_or(status, "still there"), price));
    if (claim->kept)
        json_put_text(orphan, "fix", arena_printf(arena, "`rocready rm %s` deletes it.", claim->run));
    else if (claim_is_from_here(claim))
        json_put_text(orphan, "fix", "`rocready rm --orphans` deletes it.");
    else
        json_put_text(orphan, "fix",
                      arena_printf(arena,
                                   "It was started on %s. Unless it is still followed there, `rocready rm "
                                   "--orphans --force` deletes it.",
                                   claim->host));
    return orphan;
}

/* A new reference, or NULL if the group has gone. */
static json_t *examine(struct salad_client *client, const struct claim *claim)
{
    const char *status = NULL;
    struct error doubt;
    int found = look_for(client, claim, &status, &doubt);

    return found ? describe(client->arena, claim, status, found < 0 ? doubt.message : NULL) : NULL;
}

json_t *salad_orphans_find(struct salad_client *client)
{
    struct claims claims = claims_unheld(client->arena, client->account);
    json_t *orphans = must_have(json_array());

    for (size_t i = 0; i < claims.count; i++)
        json_array_append_new(orphans, examine(client, &claims.items[i]));
    return orphans;
}

int salad_remove_groups(struct salad_client *client, const char *run, struct error *err)
{
    struct claims claims = claims_unheld(client->arena, client->account);

    for (size_t i = 0; i < claims.count; i++)
        if (text_equal(claims.items[i].run, run) && delete_until_gone(client, claims.items[i], err) < 0)
            return fail_context(err, "cannot delete the container group %s", claims.items[i].group);
    return 0;
}

int salad_remove(const struct trace *trace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct salad_account account;
    cleanup_client struct salad_client client = {.arena = &arena, .account = &account};

    if (salad_account_read(&arena, &(struct launch){.env = trace->env, .home = trace->home}, &account, err) < 0)
        return -1;
    return salad_remove_groups(&client, trace->id, err);
}

/* Nothing proves these ours, but whoever has lost a home wants to hear of them. */
static void name_strangers(struct salad_client *client, json_t *left)
{
    const struct salad_account *account = client->account;
    const struct salad_call call = {"GET", salad_group_path(client->arena, account, NULL, ""), .key = "items"};
    cleanup_reply struct salad_reply reply = salad_ask(client, &call);
    const json_t *items = json_object_get(reply.json, "items");

    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *name = json_text_at(json_array_get(items, i), "name");

        if (text_starts(name, GROUP_PREFIX) && !claim_exists(account, name))
            json_array_append_new(
                left,
                json_pack("{ss ss ss}", "group", name, "summary",
                          arena_printf(client->arena, "the container group %s is another user's or machine's", name),
                          "fix", "If nothing follows it any more, delete it from there, or in the portal."));
    }
}

int salad_sweep(struct arena *arena, const struct launch *launch, json_t *swept, struct error *err)
{
    struct salad_account account;
    cleanup_client struct salad_client client = {.arena = arena, .account = &account};
    struct error problem;

    if (salad_account_read(arena, launch, &account, err) < 0)
        return -1;

    struct claims claims = claims_unheld(arena, &account);
    for (const struct claim *claim = claims.items; claim && claim < claims.items + claims.count; claim++) {
        if (launch->dry_run || claim->kept || !(claim_is_from_here(claim) || launch->force)) {
            json_array_append_new(json_object_get(swept, "left"), examine(&client, claim));
            continue;
        }

        int found = delete_until_gone(&client, *claim, &problem);
        if (found > 0) {
            json_array_append_new(json_object_get(swept, "removed"),
                                  json_pack("{ss ss}", "group", claim->group, "run", claim->run));
        } else if (found < 0) {
            json_array_append_new(json_object_get(swept, "failed"), describe(arena, claim, NULL, problem.message));
        }
    }
    if (!launch->dry_run)
        name_strangers(&client, json_object_get(swept, "left"));
    return 0;
}
