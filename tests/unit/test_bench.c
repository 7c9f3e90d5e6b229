/* What `bench` makes of the timings and sensors of made-up AMD machines. */
#include "bench_rig.h"

#define BF16 "matmul bf16"
#define COPY "memory copy"
#define UPLOAD "host to GPU"
#define REDUCE "all-reduce"

TEST(half_of_peak_is_healthy_and_under_a_quarter_is_a_warning)
{
    build((struct shape){0});
    timed(0, BF16, 650);
    assert_string_equal(judge(), "");
    assert_string_equal(figure(0, "median"), "650");
    assert_string_equal(figure(0, "low"), "325");
    assert_string_equal(figure(0, "high"), "1300");
    assert_string_equal(figure(0, "samples"), "5");
    assert_string_equal(figure(0, "peak"), "1307.4");
    assert_string_equal(figure(0, "siblings"), "null");
    assert_string_equal(figure(0, "earlier"), "null");
    timed(0, BF16, 327);
    assert_string_equal(judge(), "");
    timed(0, BF16, 326);
    assert_reason("slow-unexplained", "GPU 0, matmul bf16: 326 TFLOPS is 25% of its peak of 1307");
    assert_string_equal(figure(0, "outcome"), "slow");
    assert_string_equal(figure(0, "reason"), "null");
}

TEST(the_peak_is_that_of_the_product_and_of_its_part)
{
    static const struct {
        struct shape shape;
        const char *matmul, *copy;
    } cases[] = {
        {{.partitions = 8}, "163.43", "662.5"},
        {{.partitions = 2}, "653.7", "2650"},
        {{.pci_id = 0x74b5, .units = 76}, "326.85", "1325"}, /* a virtual GPU that is a slice */
        {{.pci_id = NAVI31, .units = 96, .revision = "0xc8"}, "122.8", "960"},
        {{.pci_id = NAVI31, .units = 84, .revision = "0xcc"}, "103", "800"},
        {{.pci_id = NAVI31, .units = 84, .revision = "0x01"}, "null", "null"},
        {{.pci_id = MI308X, .units = 80}, "null", "null"},
        {{.pci_id = 0x7fff}, "null", "null"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        build(cases[i].shape);
        timed(0, BF16, 170);
        timed(0, COPY, 1100);
        assert_string_equal(judge(), "");
        assert_string_equal(figure(0, "peak"), cases[i].matmul);
        assert_string_equal(figure(1, "peak"), cases[i].copy);
    }
}

TEST(a_gpu_is_held_against_the_median_of_the_others_of_its_kind)
{
    build((struct shape){.devices = 4});
    for (int rank = 0; rank < 4; rank++)
        timed(rank, BF16, 600 + 10 * rank);
    assert_string_equal(judge(), "");
    assert_string_equal(figure(0, "siblings"), "620");
    assert_string_equal(figure(3, "siblings"), "610");
    timed(1, BF16, 528);
    assert_string_equal(judge(), "");
    timed(1, BF16, 526);
    assert_reason("slow-unexplained", "GPU 1, matmul bf16: 526 TFLOPS is 85% of its siblings' 620");

    put(0, "sys/class/kfd/kfd/topology/nodes/1/properties",
        "simd_count 320\nsimd_per_cu 4\nvendor_id 4098\ndevice_id 29858\nlocation_id 4352\ndomain 0");
    assert_string_equal(judge(), "");
    assert_string_equal(figure(1, "siblings"), "null");
    assert_string_equal(figure(0, "siblings"), "625");
}

TEST(one_slow_gpu_of_a_thousand_is_named_with_its_node)
{
    build((struct shape){.nodes = MOST_NODES, .devices = 8});
    all_timed(BF16, 640);
    timed(77 * 8 + 3, BF16, 400);
    rig.facts.nodes[77].stack.torch.version = "2.9.1+rocm6.4";
    assert_string_equal(judge(), "slow-build");
    assert_string_equal(rig.findings.items[0]->summary,
                        "matmul bf16 is slow on GPU 3 of node 77 (gpu-77), probably because of the software");
    assert_non_null(strstr(rig.findings.items[0]->evidence.items[0], "it has PyTorch 2.9.1+rocm6.4; node "));
}

TEST(earlier_runs_count_if_they_measured_the_same_and_were_not_low)
{
    static const double past[] = {700, 640, 650};

    for (size_t i = 0; i < COUNT_OF(past); i++) {
        build((struct shape){0});
        timed(0, BF16, past[i]);
        assert_string_equal(judge(), "");
        remember();
    }
    rig.facts.nodes[0].host = "another-container";
    rig.facts.nodes[0].stack.torch.version = "2.11.0+rocm7.2";
    timed(0, BF16, 500);
    for (int again = 0; again < 5; again++, remember()) {
        assert_reason("slow-build", "GPU 0: it has PyTorch 2.11.0+rocm7.2; it was faster with PyTorch 2.10.0+rocm7.2");
        assert_string_equal(figure(0, "earlier"), "650");
    }

    report(0, BF16, "{\"size\":4096,\"work\":500000000000000,\"seconds\":[1]}");
    assert_string_equal(judge(), "");
    assert_string_equal(figure(0, "earlier"), "null");

    build((struct shape){.partitions = 2});
    all_timed(BF16, 330);
    assert_string_equal(judge(), "");
    assert_string_equal(figure(0, "earlier"), "null");

    build((struct shape){.nodes = 2});
    all_timed(BF16, 640);
    judge();
    assert_string_equal(figure(0, "earlier"), "650");
    assert_string_equal(figure(1, "earlier"), "null");
}

TEST(each_reading_of_a_gpu_gives_its_reason)
{
    static const struct {
        const char *benchmark, *file, *text, *cause, *clue;
    } cases[] = {
        {BF16, "power_dpm_force_performance_level", "low", "slow-clocks",
         "its performance level is set to low, not auto"},
        {BF16, "hwmon/hwmon1/power1_cap", "400000000", "slow-clocks",
         "its power cap is 400 W, where 750 W is the default"},
        {BF16, "hwmon/hwmon1/temp2_input", "97000", "slow-clocks",
         "under load it is at 97 °C, and its limit is 100 °C"},
        {BF16, "hwmon/hwmon1/freq1_input", "1100000000", "slow-clocks",
         "under load its shader clock is 1100 MHz, and GPU 0's is 1400 MHz"},
        {COPY, "hwmon/hwmon1/freq2_input", "900000000", "slow-clocks",
         "under load its memory clock is 900 MHz, and GPU 0's is 1300 MHz"},
        {COPY, "mem_info_vram_used", "193273528320", "slow-memory-pressure",
         "180 GiB of its 192 GiB are in use without the benchmarks"},
        {UPLOAD, "current_link_width", "4", "slow-transfers", "its PCIe link has 4 of 16 lanes"},
        {UPLOAD, "current_link_speed", "8.0 GT/s PCIe", "slow-transfers",
         "under load its PCIe link runs at 8 of a possible 32 GT/s"},
        {UPLOAD, "local_cpulist", "48-95,144-191", "slow-numa",
         "it was driven from processor 5, but those near it are 48-95,144-191"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        build((struct shape){.devices = 3});
        all_timed(cases[i].benchmark, 4000);
        put_gpu(2, cases[i].file, cases[i].text);
        assert_string_equal(judge(), ""); /* a reading is no finding by itself */
        timed(2, cases[i].benchmark, 3000);
        assert_reason(cases[i].cause, arena_printf(memory, "GPU 2: %s", cases[i].clue));
        assert_string_equal(figure(2, "reason"), text_after(cases[i].cause, "slow-"));
        assert_string_equal(figure(2, "detail"), arena_printf(memory, "75%% of its siblings' 4000: %s", cases[i].clue));
    }
}

/* One GPU that has fallen to half of what it did before. */
static void fall(const char *name, int devices)
{
    forget(NULL);
    build((struct shape){.devices = devices});
    all_timed(name, 1000);
    judge();
    remember();
    all_timed(name, 500);
}

TEST(so_does_each_reading_of_the_host)
{
    fall(BF16, 1);
    put_loaded(0, "hwmon/hwmon1/freq1_input", "600000000");
    assert_reason("slow-clocks", "GPU 0: under load its shader clock is 600 MHz, of a possible 2100 MHz");

    fall(BF16, 1);
    env_set(memory, &rig.facts.nodes[0].variables, "HSA_OVERRIDE_GFX_VERSION", "9.4.2");
    assert_reason("slow-build",
                  "GPU 0: HSA_OVERRIDE_GFX_VERSION=9.4.2 may give it kernels that were tuned for another GPU");

    fall(UPLOAD, 1);
    put(0, "proc/meminfo", "MemTotal: 1073741824 kB\nMemAvailable: 8388608 kB");
    assert_reason("slow-memory-pressure", "GPU 0: only 8 GiB of the host's 1 TiB are available");
    put(0, "proc/sys/kernel/numa_balancing", "1");
    assert_reason("slow-numa", "GPU 0: the kernel's automatic NUMA balancing is on");
    env_set(memory, &rig.facts.nodes[0].variables, "HSA_ENABLE_SDMA", "0");
    assert_reason("slow-transfers", "GPU 0: HSA_ENABLE_SDMA=0 turns the copy engines off");
    put_loaded(0, "pcie_replay_count", "903");
    assert_reason("slow-transfers", "GPU 0: its PCIe link had to send 900 packets again under load");
    assert_int_equal(rig.findings.items[0]->evidence.count, 5);

    fall("CNN training", 1);
    timed_with(0, "CNN training", 500, ",\"waited\":48");
    assert_reason("slow-contention", "GPU 0: the benchmark waited for a processor for 48% of its time");
}

/* gpu_metrics 1.6, with no zero byte in it. */
static const char *metrics_with(char power_ticks, char heat_ticks)
{
    char *bytes = memset(arena_alloc(memory, 1664 + 1, 1), 1, 1664);

    bytes[0] = (char)0x80;
    bytes[1] = bytes[3] = 6;
    bytes[40] = power_ticks;
    bytes[44] = heat_ticks;
    return bytes;
}

TEST(throttling_is_a_reason_if_it_is_for_heat_and_happened_under_load)
{
    fall(BF16, 1);
    put_gpu(0, "gpu_metrics", metrics_with(5, 5));
    put_loaded(0, "gpu_metrics", metrics_with(90, 5));
    assert_string_equal(judge(), "slow-unexplained");
    put_loaded(0, "gpu_metrics", metrics_with(5, 90));
    assert_reason("slow-clocks", "GPU 0: its firmware slowed it for heat under load");
}

TEST(topology_explains_transfers_and_the_all_reduce)
{
    build((struct shape){.devices = 5});
    all_timed(UPLOAD, 50);
    for (int device = 0; device < 5; device++)
        hang_from(device, MIN(device, 3));
    timed(3, UPLOAD, 25);
    timed(4, UPLOAD, 25);
    assert_reason("slow-topology", "GPU 3: it shares the PCIe port 0000:00:03.1 with GPU 4");
    assert_string_equal(rig.findings.items[0]->summary,
                        "host to GPU is slow on GPU 3 and GPU 4, probably because of the topology");

    fall(REDUCE, 2);
    put(0, "sys/class/kfd/kfd/topology/nodes/1/io_links/0/properties", "type 11\nnode_from 1\nnode_to 0\nweight 15");
    assert_reason("slow-unexplained", "all ranks, all-reduce: 500 GB/s is 50% of its earlier 1000");
    assert_string_equal(figure(0, "gpu"), "null");
    put(0, "sys/class/kfd/kfd/topology/nodes/1/io_links/0/properties", "type 2\nnode_from 1\nnode_to 0\nweight 40");
    assert_reason("slow-topology", "GPU 1: it reaches GPU 0 over PCIe, not XGMI");
    env_set(memory, &rig.facts.nodes[0].variables, "NCCL_P2P_DISABLE", "1");
    assert_reason("slow-topology", "GPU 0: NCCL_P2P_DISABLE=1 keeps RCCL from copying directly between GPUs");
}

TEST(the_all_reduce_is_bus_bandwidth_and_sockets_explain_it)
{
    build((struct shape){.nodes = 2, .devices = 4});
    report(0, REDUCE, "{\"work\":8589934592,\"seconds\":[0.040903]}");
    assert_string_equal(judge(), "");
    assert_string_equal(figure(0, "median"), "367.51");
    remember();
    report(0, REDUCE, "{\"work\":8589934592,\"seconds\":[2]}");
    strings_add(memory, &rig.facts.nodes[0].rccl_phrases, "Using network IB");
    strings_add(memory, &rig.facts.nodes[1].rccl_phrases, "Using network Socket");
    assert_reason("slow-topology", "GPU 0 of node 1 (gpu-1): RCCL reaches the other nodes over TCP sockets, not RDMA");
}

TEST(a_reading_that_cannot_be_the_reason_is_not_given)
{
    build((struct shape){.devices = 2});
    all_timed(BF16, 640);
    timed(1, BF16, 400);
    put_gpu(1, "current_link_width", "4"); /* a product does not cross it */
    env_set(memory, &rig.facts.nodes[0].variables, "HSA_OVERRIDE_GFX_VERSION", "9.4.2"); /* the fast GPU has it too */
    put_gpu(1, "hwmon/hwmon1/freq1_input", "95000000");                                  /* only at rest */
    put_loaded(1, "hwmon/hwmon1/freq1_input", "1400000000");
    assert_string_equal(judge(), "slow-unexplained");

    fall(UPLOAD, 1);
    put(0, "proc/sys/kernel/numa_balancing", "1");
    put(0, "sys/devices/system/node/online", "0");
    assert_string_equal(judge(), "slow-unexplained");
}

TEST(what_was_not_measured_is_null_and_nobodys_sibling)
{
    build((struct shape){.devices = 3});
    timed(0, BF16, 640);
    report(1, BF16, "{\"detail\":\"not supported\"}");
    report(2, BF16, "{\"work\":1000,\"seconds\":[0,-1,\"x\",null]}");
    report(0, "matmul fp8", "{\"detail\":\"nor this\"}");
    assert_reason("benchmark-unavailable", "GPU 1: not supported");
    assert_int_equal(json_array_size(json_object_get(rig.record, "benchmarks")), 3);
    assert_string_equal(figure(0, "siblings"), "null");
    assert_string_equal(figure(1, "median"), "null");
    assert_string_equal(figure(1, "outcome"), "unsupported");
    assert_string_equal(figure(1, "detail"), "not supported");
}

#define RIG_CASE(name) cmocka_unit_test_teardown(name, forget)
RUN_TESTS(RIG_CASE(half_of_peak_is_healthy_and_under_a_quarter_is_a_warning),
          RIG_CASE(the_peak_is_that_of_the_product_and_of_its_part),
          RIG_CASE(a_gpu_is_held_against_the_median_of_the_others_of_its_kind),
          RIG_CASE(one_slow_gpu_of_a_thousand_is_named_with_its_node),
          RIG_CASE(earlier_runs_count_if_they_measured_the_same_and_were_not_low),
          RIG_CASE(each_reading_of_a_gpu_gives_its_reason), RIG_CASE(so_does_each_reading_of_the_host),
          RIG_CASE(throttling_is_a_reason_if_it_is_for_heat_and_happened_under_load),
          RIG_CASE(topology_explains_transfers_and_the_all_reduce),
          RIG_CASE(the_all_reduce_is_bus_bandwidth_and_sockets_explain_it),
          RIG_CASE(a_reading_that_cannot_be_the_reason_is_not_given),
          RIG_CASE(what_was_not_measured_is_null_and_nobodys_sibling))
