"""What ms-swift prints, in `status`, the record and the report."""

import re

import pytest
from harness import QUICK, finish, wait_for
from machines import Nodes
from trainers import recipe, run_nodes, said, start_nodes, use_trainer

UNTIL_TOLD = "until [ -e go ]; do sleep 0.1; done"
BAR = "\rTrain:  25%|██▌  | 1/4 [00:01<00:04,  1.53s/it]"


def row(step, **fields):
    """As `swift sft` prints one, with its numbers quoted."""
    place = {"global_step/max_steps": f"{step}/8", "elapsed_time": "2s", "remaining_time": "1m 5s"}
    return str({name: str(value) for name, value in (fields | place | {"train_speed(s/it)": 1.54}).items()})


def printing(rocready, *lines):
    result = rocready.run(*QUICK, "--", "cat", rocready.write("printed", "\n".join(lines).encode()))
    assert result.json["exit_code"] == 0
    return result.json


def series(record, name):
    metric = record["workload"]["metrics"][name]
    return list(zip(metric["steps"], metric["values"]))


@pytest.fixture
def cluster(tmp_path):
    with Nodes(tmp_path, hosts=[0, 1, 1]) as cluster:
        for node in cluster.nodes:
            use_trainer(node)
        yield cluster


def test_steps_are_told_from_evaluations_and_closing_rows(rocready):
    record = printing(
        rocready,
        BAR + row(1, loss=5.634, learning_rate=8.536e-05, epoch=0.5),
        BAR + "\r     \r\x1b[A" + row(5, loss=4.5, epoch=0.75) + BAR,
        row(5, eval_loss=4.75, eval_runtime=0.2),
        row(8, train_runtime=6.2, train_loss=5.1, epoch=1),
        '{"last_model_checkpoint": null, "log_history": [{"loss": 9.0, "global_step/max_steps": "1/8"}]}',
        "{'loss': 7, 'iteration': 3} {'loss': 7, 'iteration': 'x/y'} {'iteration': '2/",
    )
    assert list(record["workload"]["metrics"]) == ["loss", "learning_rate", "seconds_per_step", "eval_loss"]
    assert series(record, "loss") == [(1, 5.634), (5, 4.5)]
    assert series(record, "eval_loss") == [(5, 4.75)]
    expected = {"step": 8, "steps": 8, "epoch": 1, "loss": 4.5, "eval_loss": 4.75, "memory_bytes": None}
    assert record["progress"].items() >= expected.items()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "{'loss': 1.5, 'train_speed(iter/s)': 0.25, 'global_step/max_steps': '2/8', 'percentage': '25.00%', "
            "'memory(GiB)': 0.5, 'remaining_time': '1h 0m 1s'}",
            {"loss": 1.5, "seconds_per_step": 4, "memory_bytes": 1 << 29, "remaining_ms": 3601000},
        ),
        ('{"loss": 2.5e-05, "global_step/max_steps": "2/8"}', {"loss": 2.5e-05, "remaining_ms": None}),
        ("[rank7]: {'loss': np.float64(-0.5), 'reward': 0.75, 'iteration': '2/8'}", {"loss": -0.5, "reward": 0.75}),
        (
            "{'eval_loss': 3.0, 'iteration': '0/8', 'remaining_time': '0s', 'train_speed(s/it)': 0.0}",
            {"step": 0, "loss": None, "seconds_per_step": None, "remaining_ms": None},
        ),
    ],
)
def test_each_spelling_of_a_row_is_read(rocready, line, expected):
    assert printing(rocready, line)["progress"].items() >= expected.items()


def test_grpo_crowds_out_neither_its_reward_nor_the_workloads_own_metrics(rocready):
    many = {f"rewards/f{index}/mean": index for index in range(40)}
    rows = [row(step, loss=0, **many, reward=step / 4, kl=1) for step in (1, 2)]
    record = printing(rocready, *rows, row(2, eval_loss=1), "rocready-metric mine=1 loss=7", row(3, loss=8))
    metrics = record["workload"]["metrics"]
    assert series(record, "reward") == [(1, 0.25), (2, 0.5)]
    assert [metrics[name]["values"] for name in ("mine", "loss", "eval_loss")] == [[1], [7], [1]]
    assert not said(record, "metric-ignored")
    assert "reward, by step" in rocready("records", "--format", "html", record["id"]).out


@pytest.mark.parametrize(
    ("second", "third", "summary", "evidence"),
    [
        (("nan", "nan"), ("nan", "nan"), "the loss turned NaN at step 2", "still not finite at step 3"),
        (("0", "nan"), ("0", "nan"), "the loss turned NaN at step 2", "printed as 0"),
        (("inf", "1"), ("2", "1"), "the loss turned infinite at step 2", "by step 3 it was 2"),
        (("0", "0"), ("2", "nan"), None, None),  # GRPO's loss can be 0, and fp16 skips a step that overflows
    ],
)
def test_a_loss_that_is_not_finite_names_its_step(rocready, second, third, summary, evidence):
    pairs = enumerate([("3", "1"), second, third], 1)
    record = printing(rocready, *(row(step, loss=loss, grad_norm=norm) for step, (loss, norm) in pairs))
    assert said(record, "loss-not-finite") == ([("warning", summary)] if summary else [])
    assert series(record, "loss")[1] == (2, None if summary else 0)
    if summary:
        assert evidence in str(record["findings"])
        assert not said(record, "metric-not-finite")


def test_a_long_training_is_thinned_and_charted_by_step(rocready):
    use_trainer(rocready)
    losses = " ".join(str(500 - step) for step in range(1, 401))
    record = rocready.job(recipe(env={"TRAINER_LOSSES": losses}), *QUICK).json
    points = series(record, "loss")
    assert 48 <= len(points) <= 96
    assert (points[0], points[-1]) == ((1, 499), (400, 100))
    assert all(step + loss == 500 for step, loss in points)

    page = rocready("records", "--format", "html", record["id"]).out
    chart = re.search(r"loss, by step.*?</svg>", page, re.DOTALL)[0]
    assert re.findall(r'"middle"[^>]*>([^<]*)<', chart) == ["0", "100", "200", "300", "400"]
    assert "400 of 500 (80%)" in rocready("records", "--format", "markdown", record["id"]).out
    assert "step 400 of 500 (80%), loss 100, 16.6 s/step, 142 GiB\n" in rocready("records", record["id"]).out


def test_status_follows_the_last_node_from_every_other(cluster):
    job = recipe(options={"global_batch_size": 3}, env={"TRAINER_LOSSES": "2.5 nan 1.25", "TRAINER_THEN": UNTIL_TOLD})
    started = start_nodes(cluster, job, *QUICK)
    for node in cluster.nodes:
        run = node.newest()
        wait_for(lambda: (node.record(run)["progress"] or {}).get("step") == 3, "the third step")  # noqa: B023
        line = "progress: step 3 of 500 (0%), loss 1.25, 16.6 s/step, 142 GiB, 2d 3h left"
        assert line in node("status").out
        assert line in node("status", run).out
        assert "the loss turned NaN at step 2" in node("status", run).out
        assert node("status", "--json").json["records"][0]["progress"]["remaining_ms"] == 183845000
    for node in cluster.nodes:
        node.write("go", "")

    first = finish(started[0])
    assert "'loss'" not in first.err
    assert first.err.count("warning: the loss turned NaN at step 2 [loss-not-finite]") == 1
    assert series(first.json, "loss") == [(1, 2.5), (2, None), (3, 1.25)]
    assert first.json["progress"].items() >= {"node": 2, "world_size": 3, "loss": 1.25}.items()
    assert "left" not in cluster.nodes[0]("status").out


@pytest.mark.parametrize("status", [0, 3])
def test_node_0_has_the_last_nodes_metrics_of_any_job(cluster, status):
    script = f"[ $PET_NODE_RANK != 2 ] || {{ sleep 1; echo rocready-metric loss=0.5; exit {status}; }}"
    first = run_nodes(cluster, f"command: [sh, -c, '{script}']", *QUICK)[0].json
    assert first["workload"]["metrics"]["loss"].items() >= {"last": 0.5, "node": 2}.items()
    assert first["progress"] is None


@pytest.mark.parametrize("then", ["true", "sleep 1000"])
def test_a_wrong_world_size_ends_the_run_and_is_not_retried(rocready, then):
    use_trainer(rocready)
    result = rocready.job(recipe(gpus=2, retries=1, env={"TRAINER_SIZE": 1, "TRAINER_THEN": then}), *QUICK)
    assert result.outcome == (1, "fail", ["wrong-world-size"])
    assert result.errors[0]["summary"] == "ms-swift logged a world size of 1, but the job asks for 2"
    assert len(result.json["attempts"]) == 1


def test_one_node_of_the_wrong_size_ends_them_all(cluster):
    cluster.nodes[1].env["TRAINER_SIZE"] = "1"
    for result in run_nodes(
        cluster, recipe(options={"global_batch_size": 3}, env={"TRAINER_THEN": "sleep 1000"}), *QUICK
    ):
        assert result.outcome == (1, "fail", ["wrong-world-size"])
        assert "world size of 1 on node 1" in result.errors[0]["summary"]


def test_a_script_whose_nodes_train_apart_is_warned(cluster):
    job = "command: [sh, -c, 'NODE_RANK=0 NNODES=1 NPROC_PER_NODE=1 exec $0 sft', swift]"
    record = run_nodes(cluster, job, *QUICK)[0].json
    assert [severity for severity, _ in said(record, "wrong-world-size")] == ["warning"]


@pytest.mark.parametrize(("losses", "fails"), [("2 nan inf nan", True), ("2 nan nan", False), ("nan nan nan 2", False)])
def test_a_recipe_whose_loss_never_comes_back_fails(rocready, losses, fails):
    use_trainer(rocready)
    result = rocready.job(recipe(retries=1, env={"TRAINER_LOSSES": losses}), *QUICK)
    assert [severity for severity, _ in said(result.json, "loss-not-finite")] == ["error" if fails else "warning"]
    assert (result.json["verdict"] == "fail", result.json["exit_code"], len(result.json["attempts"])) == (fails, 0, 1)


@pytest.mark.parametrize(("more", "severity"), [({}, "error"), ({"reward": 1}, "warning")])
def test_a_loss_of_0_may_be_grpos_own(rocready, more, severity):
    use_trainer(rocready)
    rocready.write("rows", "\n".join(row(step, loss=0, grad_norm="nan", **more) for step in (1, 2, 3)))
    record = rocready.job(recipe(env={"TRAINER_THEN": "cat rows"}), *QUICK).json
    assert said(record, "loss-not-finite") == [(severity, "the loss turned NaN at step 1")]


@pytest.mark.parametrize(("size", "warned"), [("2", False), ("", True)])
def test_a_world_size_that_was_never_logged_is_warned_of(rocready, size, warned):
    use_trainer(rocready)
    result = rocready.job(recipe(gpus=2, env={"TRAINER_SIZE": size}), *QUICK)
    assert result.errors == []
    assert ("nothing shows that 2 ranks trained together" in str(said(result.json, "not-checked"))) == warned
