/*
 * Many questions to a cluster, a few at a time, so that a survey takes a few round trips and holds only the answer that
 * is being read. A question changes nothing in the cluster.
 */
#pragma once

#include "platform/kubeflow/api.h"

/* It is lent to a callback, which may ask more. */
struct reply {
    int status;           /* 0 if none came */
    const json_t *object; /* NULL unless it is a success */
    const char *refusal;  /* NULL if it is one */
    const struct http_answer *answer;
    void *subject; /* the question's */
};

struct question {
    const char *path;
    json_t *body; /* stolen; it makes the question a POST */
    const char *accept;
    /* If set, the path is a list. It is lent each item, a page at a time, before `answered` is called. */
    void (*each)(void *context, const json_t *item, void *subject);
    void (*answered)(void *context, const struct reply *reply);
    void *subject;
};

struct inquiry;

/* Every callback is given `context`. */
struct inquiry *inquiry_open(struct kube_access *access, void *context, struct error *err);
void inquiry_close(struct inquiry **inquiry);

void inquiry_ask(struct inquiry *inquiry, struct question question);
/* Returns once every question has been answered, or has failed. */
void inquiry_wait(struct inquiry *inquiry);
