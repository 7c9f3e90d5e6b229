#include "unit.h"

#include "base/env.h"
#include "machine/visibility.h"

#include <errno.h>
#include <string.h>

TEST(gpus_are_named_by_id_and_revision)
{
    struct catalog catalog = load_catalog();

    assert_text(catalog_gpu(&catalog, "1002:744c", "cc").product, "Radeon RX 7900 XT");
    assert_text(catalog_gpu(&catalog, "1002:74a1", NULL).product, "Instinct MI300X");
    assert_null(catalog_gpu(&catalog, "1002:744c", "01").product);
    assert_text(catalog_gpu(&catalog, "1002:744c", "01").gfx, "gfx1100");
    assert_null(catalog_gpu(&catalog, "1002:ffff", "00").gfx);
    assert_true(catalog_gpu(&catalog, "1002:164e", "c1").integrated);
    assert_false(catalog_gpu(&catalog, "1002:74a0", "00").integrated);
}

TEST(hip_versions_give_rocm_releases)
{
    struct catalog catalog = load_catalog();

    assert_text(catalog_rocm_of_hip(memory, &catalog, "7.2.26015-fc0010cf6a"), "7.2.0");
    assert_text(catalog_rocm_of_hip(memory, &catalog, "7.2.53211"), "7.2");
    assert_text(catalog_rocm_of_hip(memory, &catalog, "7.16.1"), "10.1");
    assert_null(catalog_rocm_of_hip(memory, &catalog, "99.0.1"));
    assert_null(catalog_rocm_of_hip(memory, &catalog, ""));
}

/* Which of four GPUs are seen, in HIP's order. */
static const char *seen(const char *rocr, const char *hip, const char *cuda)
{
    static const char *const uuids[] = {"GPU-aa00000000000000", "GPU-aa11111111111111", "GPU-bb22222222222222", NULL};
    struct gpu gpus[4] = {0};
    struct machine machine = {.gpus = gpus, .gpu_count = 4};
    const char *values[][2] = {{ROCR_VISIBLE, rocr}, {HIP_VISIBLE, hip}, {CUDA_VISIBLE, cuda}};
    struct strings env = {0};
    char *order = arena_alloc(memory, 5, 1);

    for (size_t i = 0; i < 4; i++)
        gpus[i] = (struct gpu){.kfd_node = number_of((int64_t)i), .uuid = uuids[i]};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (values[i][1])
            env_set(memory, &env, values[i][0], values[i][1]);
    visibility_apply(&machine, &env);
    for (size_t i = 0; i < 4; i++) {
        assert_true(gpus[i].hip_index.known != (gpus[i].hidden_by != NULL));
        if (gpus[i].hip_index.known)
            order[gpus[i].hip_index.value] = (char)('0' + i);
    }
    return order;
}

TEST(each_runtime_reads_its_list_in_its_own_way)
{
    static const char *const cases[][3] = {
        /* The value, what ROCr makes of it, and what HIP does. */
        {"", "", ""},         {"2,0", "20", "20"},   {"0,9,1", "0", "0"},      {"-1", "", ""},      {"all", "", ""},
        {"0,0,1", "0", "01"}, {"0, 1", "01", "0"},   {"01", "1", ""},          {"0x2", "2", ""},    {"+1", "1", ""},
        {"0,", "0", "0"},     {"\"1,2\"", "", "12"}, {"GPU-bb,0", "20", "20"}, {"gpu-BB", "2", ""}, {"GPU-aa", "", "0"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_text(seen(cases[i][0], NULL, NULL), cases[i][1]);
        assert_text(seen(NULL, cases[i][0], NULL), cases[i][2]);
        assert_text(seen(NULL, NULL, cases[i][0]), cases[i][2]);
    }
}

TEST(the_lists_stack)
{
    assert_text(seen(NULL, NULL, NULL), "0123");
    assert_text(seen("2,3", "2,3", NULL), "");
    assert_text(seen("2,3", "1", NULL), "3");
    assert_text(seen(NULL, "1", "2"), "1");
    assert_text(seen(NULL, "", "2"), "");
}

static const char *packed(char kind, const char *path, const char *data)
{
    return arena_printf(memory, "%c %zu %zu\n%s%s", kind, strlen(path), strlen(data), path, data);
}

TEST(gathered_files_read_as_a_machine)
{
    const char *files[] = {
        packed('f', "sys/class/kfd/kfd/topology/nodes/10/properties",
               "simd_count 4\ngfx_target_version 90010\nlocation_id 25345\ndomain 1\ndrm_render_minor 129\n"
               "vendor_id 4098\ndevice_id 29711\nunique_id 18446744073709551615\n"),
        packed('e', "sys/class/kfd/kfd/topology/nodes/9/properties", arena_printf(memory, "%d", EPERM)),
        packed('f', "sys/class/kfd/kfd/topology/nodes/2/properties", "simd_count 4\ndrm_render_minor 128\n"),
        packed('d', "dev/kfd", "0 992"),
        packed('d', "dev/dri/renderD129", "13 44"),
    };
    const char *bytes = strings_join(memory, &(struct strings){files, COUNT_OF(files)}, "");
    struct catalog catalog = load_catalog();
    struct error err;
    struct root root = ROOT_IN_MEMORY;

    assert_int_equal(gathered_unpack(memory, bytes, strlen(bytes), &root.files, &err), 0);
    const struct machine *machine = machine_read(memory, &root, &catalog, &(struct strings){0});
    const struct gpu *gpu = &machine->gpus[1];

    assert_int_equal(machine->gpu_count, 2);
    assert_int_equal(machine->denied_nodes, 1);
    assert_false(machine->gpus[0].hip_index.known); /* it has no render node here */
    assert_ptr_equal(machine_gpu_by_hip_index(machine, 0), gpu);
    assert_text(gpu->name, "AMD Instinct MI210");
    assert_text(gpu->gfx, "gfx90a");
    assert_text(gpu->pci_address, "0001:63:00.0");
    assert_text(gpu->uuid, "GPU-ffffffffffffffff");
    assert_int_equal(gpu->render.refusal, EACCES);
    assert_false(gpu->vram_bytes.known);

    for (size_t size = 1; size < strlen(files[0]); size++)
        assert_int_equal(gathered_unpack(memory, arena_copy(memory, bytes, size), size, &root.files, &err), -1);
}

RUN_TESTS(CASE(gpus_are_named_by_id_and_revision), CASE(hip_versions_give_rocm_releases),
          CASE(each_runtime_reads_its_list_in_its_own_way), CASE(the_lists_stack),
          CASE(gathered_files_read_as_a_machine))
