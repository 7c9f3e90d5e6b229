/*
 * One piece of work with the engine: its image, its container and its scratch files. A janitor process removes the
 * last two if this process dies, however it dies.
 */
#pragma once

#include "base/image_name.h"
#include "diagnose/facts.h"
#include "platform/docker/engine.h"

struct session {
    struct arena *arena;
    const struct engine *engine;
    const char *container; /* its name */
    int grace_seconds;     /* for a container that the janitor finds running */
    bool keep;             /* the container is only stopped */
    bool abandoned;        /* it may still be running */
    int witness;           /* if not 0, a descriptor that the janitor holds open until all is gone */
    /* Where a pull or a push shows its progress; see struct call. */
    const struct attendant *attendant;
    int terminal;

    /* Set by session_open(). */
    const char *scratch; /* a private folder */
    int lifeline;
    pid_t janitor;
};

int session_open(struct session *session, struct error *err);
/* Returns when the container and the scratch folder are gone. A session that is not open is left alone. */
void session_close(struct session *session);
/* One that does not exist is no error. */
int container_remove(const struct engine *engine, const char *name, struct error *err);

/* An image that the engine has. */
struct image {
    const char *id;
    const char *digest; /* its registry's; the id, for one that was built here */
    const char *user;
    struct strings variables;
    struct strings entry_point;
    struct strings command;
};

/* For one transfer. The password stays out of arguments, and out of the user's own files. */
struct login {
    const char *username; /* NULL leaves it to the logins that the engine has */
    const char *password;
};

/* With no entry at all, Docker would put a login into the desktop's keyring. */
#define EMPTY_LOGINS "{\"auths\": {\"invalid\": {}}}"

int session_inspect(const struct session *session, const char *name, struct image *image, struct error *err);
/* False if it would have to be pulled. */
bool session_has_image(const struct session *session, const struct image_facts *wanted, struct image *image);
int session_pull(const struct session *session, const struct image_facts *wanted, const struct login *login,
                 struct image *image, struct error *err);
/* Returns the digest that the registry knows it by, or NULL. */
const char *session_push(const struct session *session, const struct image_name *name, const struct login *login,
                         struct error *err);
