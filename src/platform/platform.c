#include "platform/platform.h"

#include "platform/local/local.h"

#define DECLARE(name, title) extern const struct platform name##_platform;
#define ADDRESS(name, title) &name##_platform,

EACH_PLATFORM(DECLARE)

static const struct platform *const platforms[] = {&local_platform, EACH_PLATFORM(ADDRESS)};

struct strings platform_names(struct arena *arena, enum platform_need need)
{
    struct strings names = {0};

    for (size_t i = 0; i < COUNT_OF(platforms); i++)
        if ((need != NEED_GPU_LIST || platforms[i]->gpus) && (need != NEED_ALLOCATIONS || platforms[i]->allocations))
            strings_add(arena, &names, platforms[i]->name);
    return names;
}

const struct platform *platform_find(const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};

    for (size_t i = 0; i < COUNT_OF(platforms); i++)
        if (text_equal(platforms[i]->name, name))
            return platforms[i];

    struct strings names = platform_names(&arena, NEED_NOTHING);
    error_set(err, "this version cannot run on %s; --on takes %s", name, strings_join(&arena, &names, ", "));
    return NULL;
}

json_t *platforms_sweep(struct arena *arena, const struct launch *launch, struct error *err)
{
    json_auto_t *swept = must_have(json_pack("{s[] s[] s[]}", "removed", "failed", "left"));

    for (size_t i = 0; i < COUNT_OF(platforms); i++)
        if (platforms[i]->sweep && platforms[i]->sweep(arena, launch, swept, err) < 0)
            return NULL;
    return json_incref(swept);
}
