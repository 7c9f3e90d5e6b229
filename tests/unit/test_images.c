#include "base/image_name.h"
#include "diagnose/rules.h"
#include "platform/image_choice.h"

#include "unit.h"

#define DIGEST "sha256:fe66c7b7b2d746d028471685eab44b399c8a31b89a66bf5ca6c6473cd5432fb1"

static const char *in_full(const char *text)
{
    struct image_name name;
    struct error err;

    return image_name_parse(memory, text, &name, &err) < 0 ? NULL : image_name_in_full(memory, &name);
}

TEST(names_take_docker_hubs_defaults)
{
    assert_text(in_full("python"), "docker.io/library/python");
    assert_text(in_full("index.docker.io/python:3.12"), "docker.io/library/python:3.12");
    assert_text(in_full("rocm/pytorch:a_B-1.0@" DIGEST), "docker.io/rocm/pytorch:a_B-1.0@" DIGEST);
    assert_text(in_full("localhost/a__b--c.d"), "localhost/a__b--c.d");
    assert_text(in_full("host:5000/a/b"), "host:5000/a/b");
    assert_text(in_full("[::1]:5000/a:1"), "[::1]:5000/a:1");
    assert_text(in_full("host:5000"), "docker.io/library/host:5000");
}

TEST(malformed_names_are_refused)
{
    static const char *const names[] = {"",       "-v",   "Python", "a b",   "a:",         "a:-1",           "a/",
                                        "/a",     "a//b", "a..b",   "a___b", "a@sha256:0", "https://h.io/a", "h:x/a",
                                        "[::1/a", "a\n"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_null(in_full(names[i]));
}

/* The image, then each finding's severity and cause. */
static const char *judged(const char *image, const char *model, enum dxg_source dxg)
{
    static struct catalog catalog;
    struct job job = {.image = image, .gpu_model = model};
    struct launch launch = {.job = &job, .catalog = &catalog};
    struct facts facts = {.job = &job};
    struct findings findings = {.arena = memory, .catalog = &catalog};
    struct error err;

    if (!catalog.gpus.count)
        catalog = load_catalog();
    assert_int_equal(image_choose(memory, &launch, (struct image_wish){.dxg = dxg}, &facts, &err), 0);
    check_image(&facts, &findings);

    const char *text = image ? "" : facts.image.name.tag;
    for (size_t i = 0; i < findings.count; i++)
        text =
            arena_printf(memory, "%s[%s %s]", text, findings.items[i]->severity == SEVERITY_ERROR ? "error" : "warning",
                         findings.items[i]->cause);
    return text;
}

TEST(the_default_suits_the_gpu)
{
    assert_text(judged(NULL, "MI300X", DXG_NONE), "rocm10.2.0_ubuntu24.04_py3.12_pytorch_release_2.15.0");
    assert_text(judged(NULL, "RX 7900 XTX", DXG_FROM_HOST), "rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0");
    assert_text(judged(NULL, "gfx1100", DXG_FROM_IMAGE), "rocm10.1.0_ubuntu24.04_py3.12_pytorch_release_2.14.0");
    assert_true(text_ends(judged(NULL, "gfx803", DXG_NONE), "[error no-matching-build]"));
    assert_true(text_starts(judged(NULL, NULL, DXG_NONE), "rocm10."));
}

TEST(only_what_is_known_is_an_error)
{
    const char *newest = "docker.io/rocm/pytorch:rocm10.2.0_ubuntu24.04_py3.12_pytorch_release_2.15.0";

    assert_text(judged(newest, "gfx906", DXG_NONE), "[error gfx-not-compiled]");
    assert_text(judged(newest, "MI300X", DXG_NONE), "");
    assert_text(judged("rocm/pytorch:rocm7.1.1_ubuntu24.04_py3.12_pytorch_release_2.10.0", "gfx1151", DXG_NONE),
                "[warning gfx-not-compiled]");
    assert_text(judged("rocm/pytorch:rocm99", "gfx906", DXG_NONE), "");
    assert_text(judged("rocm/pytorch", NULL, DXG_NONE), "[warning image-latest]");
    assert_text(judged("rocm/pytorch:latest@" DIGEST, NULL, DXG_NONE), "");
    assert_text(judged("nvcr.io/nvidia/pytorch:25.01-py3", NULL, DXG_NONE), "[error wrong-torch-build]");
    assert_text(judged("me/train:2.7-cuda12.8", NULL, DXG_NONE), "[error wrong-torch-build]");
    assert_text(judged("me/barracuda:docu12", NULL, DXG_NONE), "");
}

RUN_TESTS(CASE(names_take_docker_hubs_defaults), CASE(malformed_names_are_refused), CASE(the_default_suits_the_gpu),
          CASE(only_what_is_known_is_an_error))
