#include "platform/registry.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/http.h"
#include "base/image_name.h"
#include "base/json.h"
#include "base/pack.h"
#include "base/url.h"

#include <string.h>
#include <strings.h>

enum { TIMEOUT_MS = 10000, MOST_REDIRECTS = 3 };

static const char accepted[] = "Accept: application/vnd.oci.image.index.v1+json, "
                               "application/vnd.oci.image.manifest.v1+json, "
                               "application/vnd.docker.distribution.manifest.list.v2+json, "
                               "application/vnd.docker.distribution.manifest.v2+json, */*";

struct registry {
    struct arena *arena;
    struct http *http;
    const char *origin;
    struct url own; /* the same, parsed */
    const char *repository;
    const char *login;         /* the header that has the password, or NULL */
    const char *authorization; /* the header that the registry takes, once it has asked for one */
    struct published_image *found;
};

static int get(const struct registry *registry, const char *url, const char *authorization, struct http_answer *answer,
               struct error *err)
{
    const char *headers[] = {accepted, authorization};
    const struct http_request request = {
        .url = url, .headers = {headers, authorization ? 2 : 1}, .timeout_ms = TIMEOUT_MS};

    return http_call(registry->http, registry->arena, &request, answer, err);
}

/* From `Bearer realm="…",service="…"`, where the quotes may be left out. */
static const char *challenge_value(struct arena *arena, const char *challenge, const char *name)
{
    const char *label = strcasestr(challenge, arena_printf(arena, "%s=", name));

    if (!label)
        return NULL;

    const char *value = label + strlen(name) + 1;
    bool quoted = *value == '"';
    return arena_copy(arena, value + quoted, strcspn(value + quoted, quoted ? "\"" : ", "));
}

/* A registry may send us on to any https address; and only one on loopback to a plain one, on loopback. */
static bool may_visit(const struct registry *registry, const char *address, struct url *url)
{
    struct error ignored;

    return url_parse(registry->arena, address, url, &ignored) == 0 &&
           (url->secure || (url_is_loopback(url) && url_is_loopback(&registry->own)) ||
            url_same_origin(url, &registry->own));
}

/* The token server is another host, of the registry's choosing. So it is for Docker too. */
static int authorize(struct registry *registry, const char *challenge, struct error *err)
{
    struct arena *arena = registry->arena;
    const char *realm = challenge_value(arena, challenge, "realm");
    struct http_answer answer;
    struct url server;

    registry->authorization = registry->login;
    if (strncasecmp(challenge, "Bearer", strlen("Bearer")) != 0 || !realm)
        return 0;
    if (!may_visit(registry, realm, &server))
        return fail(err, "the registry's token server is not an https address");

    const char *url = arena_printf(arena, "%s%cservice=%s&scope=%s", realm, strchr(realm, '?') ? '&' : '?',
                                   url_escape(arena, text_or(challenge_value(arena, challenge, "service"), "")),
                                   url_escape(arena, arena_printf(arena, "repository:%s:pull", registry->repository)));
    if (get(registry, url, registry->login, &answer, err) < 0)
        return -1;
    if (answer.status >= 429)
        return fail(err, "the registry's token server answered %d", answer.status);

    json_auto_t *grant = http_json(&answer);
    const char *token = text_or(json_text_at(grant, "token"), json_text_at(grant, "access_token"));
    registry->authorization = token ? arena_printf(arena, "Authorization: Bearer %s", token) : NULL;
    return 0;
}

/* Blobs are often kept on a content network, which is not given the token. */
static int follow_redirects(const struct registry *registry, struct http_answer *answer, struct error *err)
{
    struct url at = registry->own;

    for (int i = 0; i < MOST_REDIRECTS && answer->status / 100 == 3 && http_header(answer, "location"); i++) {
        const char *next = http_header(answer, "location");

        if (*next == '/')
            next = arena_printf(registry->arena, "%s://%s:%d%s", at.secure ? "https" : "http", at.host, at.port, next);
        if (!may_visit(registry, next, &at))
            return fail(err, "the registry redirects to an address that is not https");
        if (get(registry, next, url_same_origin(&at, &registry->own) ? registry->authorization : NULL, answer, err) < 0)
            return -1;
    }
    return 0;
}

static json_t *fetch(struct registry *registry, const char *kind, const char *version, const char **digest,
                     struct error *err)
{
    struct arena *arena = registry->arena;
    const char *url = arena_printf(arena, "%s/v2/%s/%s/%s", registry->origin, registry->repository, kind,
                                   text_replace(arena, url_escape(arena, text_or(version, "")), "%3A", ":"));
    struct http_answer answer;

    if (get(registry, url, registry->authorization, &answer, err) < 0)
        return NULL;

    const char *challenge = answer.status == 401 ? http_header(&answer, "www-authenticate") : NULL;
    if (challenge &&
        (authorize(registry, challenge, err) < 0 || get(registry, url, registry->authorization, &answer, err) < 0))
        return NULL;
    if (follow_redirects(registry, &answer, err) < 0)
        return NULL;

    json_t *document = http_succeeded(&answer) ? http_json(&answer) : NULL;
    registry->found->absent = answer.status == 404;
    registry->found->refused = answer.status == 401;
    if (registry->found->absent)
        error_set(err, "the registry has no such image");
    else if (registry->found->refused)
        error_set(err, "the registry %s, or has no such image",
                  registry->login ? "refused the login" : "wants a login");
    else if (!document)
        error_set(err, "the registry answered %d, with no description of the image", answer.status);
    else if (digest)
        *digest = arena_printf(arena, "sha256:%s", digest_bytes(arena, answer.body, answer.size));
    return document;
}

static bool is_for_amd64(const json_t *platform)
{
    return text_equal(json_text_at(platform, "os"), "linux") &&
           text_equal(json_text_at(platform, "architecture"), "amd64");
}

static json_t *refuse_platform(const struct registry *registry, struct error *err)
{
    registry->found->absent = true;
    error_set(err, "the image is not built for linux/amd64");
    return NULL;
}

static json_t *fetch_manifest(struct registry *registry, const char *version, struct error *err)
{
    json_auto_t *top = fetch(registry, "manifests", version, &registry->found->digest, err);
    const json_t *choices = json_object_get(top, "manifests");

    if (!choices)
        return json_incref(top);
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (is_for_amd64(json_object_get(json_array_get(choices, i), "platform")))
            return fetch(registry, "manifests", json_text_at(json_array_get(choices, i), "digest"), NULL, err);
    return refuse_platform(registry, err);
}

static int describe(struct registry *registry, const char *version, bool needs_config, struct error *err)
{
    json_auto_t *manifest = fetch_manifest(registry, version, err);
    const json_t *layers = json_object_get(manifest, "layers");

    if (!manifest)
        return -1;
    for (size_t i = 0; i < json_array_size(layers); i++)
        registry->found->size += number_within(json_number_at(json_array_get(layers, i), "size"), 0, 1024 * GIB).value;

    /* It is often on another host, which a firewall may hide. The image is there all the same, and has its digest. */
    json_auto_t *image =
        fetch(registry, "blobs", json_text_at(json_object_get(manifest, "config"), "digest"), NULL, err);
    const json_t *config = json_object_get(image, "config");

    registry->found->absent = registry->found->refused = false;
    if (!image)
        return needs_config ? fail(err, "the registry has the image, but does not give out its settings") : 0;
    if (json_text_at(image, "architecture") && !is_for_amd64(image) && !refuse_platform(registry, err))
        return -1;
    registry->found->entry_point = json_to_strings(registry->arena, json_object_get(config, "Entrypoint"));
    registry->found->arguments = json_to_strings(registry->arena, json_object_get(config, "Cmd"));
    return 0;
}

static const char *origin_of(struct arena *arena, const struct strings *env, const char *host)
{
    const char *plain = arena_printf(arena, "http://%s", host);
    const char *mirror = text_or(env_get_filled(env, "ROCREADY_DOCKER_HUB_URL"), "https://registry-1.docker.io");
    struct error ignored;
    struct url url;

    if (text_equal(host, DOCKER_HUB))
        return arena_copy(arena, mirror, strlen(mirror) - text_ends(mirror, "/"));
    return url_parse(arena, plain, &url, &ignored) == 0 && url_is_loopback(&url)
               ? plain
               : arena_printf(arena, "https://%s", host);
}

static const char *login_of(struct arena *arena, const struct launch *launch)
{
    const struct job_registry *login = &launch->job->registry;
    const char *password = launch_registry_password(launch);
    const char *pair = login->username && password ? arena_printf(arena, "%s:%s", login->username, password) : NULL;

    return pair ? arena_printf(arena, "Authorization: Basic %s", base64_encode(arena, pair, strlen(pair))) : NULL;
}

int registry_look_up(struct arena *arena, const struct launch *launch, const char *image, struct published_image *found,
                     struct error *err)
{
    struct image_name name;
    struct url url;

    *found = (struct published_image){0};
    if (image_name_parse(arena, image, &name, err) < 0)
        return -1;

    const char *origin = origin_of(arena, launch->env, name.registry);
    if (url_parse(arena, origin, &url, err) < 0)
        return fail_context(err, "the registry of %s", image);

    cleanup_http struct http *http = http_new(NULL, err);
    struct registry registry = {
        .arena = arena,
        .http = http,
        .origin = origin,
        .own = url,
        .repository = name.repository,
        .login = url.secure || url_is_loopback(&url) ? login_of(arena, launch) : NULL,
        .found = found,
    };
    return http && describe(&registry, image_name_version(&name), launch_needs_entry_point(launch), err) == 0
               ? 0
               : fail_context(err, "%s", image);
}

void registry_use_entry_point(struct arena *arena, const struct published_image *image, struct launch *launch)
{
    launch->entry_point = (struct strings){0};
    if (!launch_needs_entry_point(launch))
        return;
    strings_extend(arena, &launch->entry_point, &image->entry_point);
    if (launch->job->args.count == 0)
        strings_extend(arena, &launch->entry_point, &image->arguments);
}

void registry_settle_entry_point(struct arena *arena, struct launch *launch, const char *image, struct facts *facts)
{
    struct published_image published;
    struct error why;

    if (!launch_needs_entry_point(launch) || !image)
        return;
    if (launch->dry_run) {
        strings_add(arena, &facts->ignored, "a dry run does not ask the registry for the image's entry point");
        return;
    }
    if (registry_look_up(arena, launch, image, &published, &why) == 0) {
        registry_use_entry_point(arena, &published, launch);
        error_set(&why, "it has none");
    }
    if (!launch->entry_point.count)
        strings_add(
            arena, &facts->unsupported,
            arena_printf(arena, "the image's entry point is not known (%s); name it as `command`", why.message));
}
