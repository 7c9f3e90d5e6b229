/* A kind of machine that a platform rents out, beside what the job asks of it. What is not stated is unknown. */
#pragma once

#include "base/units.h"
#include "diagnose/products.h"

enum { OFFER_CPU, OFFER_MEMORY, OFFER_STORAGE, OFFER_RESOURCES };

struct bounds {
    struct number least;
    struct number most;
};

struct offer {
    const char *name;
    const char *id;
    bool amd;
    struct product product;
    struct strings siblings; /* the other models with its target, which only their names tell from it */
    struct number gpus;
    struct bounds bounds[OFFER_RESOURCES]; /* whole cores, and bytes */
    struct number price;                   /* for an hour */
    struct number available;               /* an estimate */
};

struct rental {
    const struct offer *offer; /* NULL if no GPU is rented */
    int64_t asked[OFFER_RESOURCES];
    struct number quota; /* of machines */
    struct number quota_used;
};

struct facts;

/* What the GPUs must be, as far as that is known. */
struct product product_expected(const struct facts *facts);
