"""Random awkward arguments, variables and names come out of each platform's dry run exactly as they went in."""

import ast
import base64
import io
import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest
import yaml
from chance import for_many

IMAGE = "rocm/pytorch:7.2"
PIECES = [
    *" \t\n\r'\"\\`$#%&*?~!;:,=|<>()[]{}-\x1b\x7f\x85\xa0\u2028\ufeffé😀aZ0",
    *(
        "$HOME",
        "${A}",
        "$(A)",
        "$$",
        "$$(A)",
        "$(touch marker)",
        "`touch marker`",
        "\\\n",
        "\\x41",
        "'\\''",
        "%j",
        "%s",
    ),
    *("{{ 1 }}", "{% if x %}", "{#", "{{ globals.uuid }}", ": ", " #", "- ", "\n---\n", "\n#SBATCH --x\n", "\nEOF\n"),
    *(
        "no",
        "null",
        "True",
        "None",
        "1e3",
        "0x1F",
        "010",
        "1_000",
        "1:30",
        "2026-01-01",
        ".inf",
        "<<",
        "[1]",
        "--",
        IMAGE,
    ),
]
# In place of a workload or an engine: what it was given.
RECORDER = '#!/bin/sh\ncat /proc/$$/cmdline >"$TMPDIR/words"\ncat /proc/$$/environ >"$TMPDIR/variables"\n'
SRUN = '#!/bin/sh\nwhile [ "$1" != /bin/bash ]; do shift; done\nexec "$@"\n'


def awkward(chance):
    return "".join(chance.choices(PIECES, k=chance.choice([0, 1, 1, 1, 2, 3, 8, 40])))


def one_line(chance):
    return "x" + re.sub(r"[\x00-\x1f\x7f-\x9f/]", "", awkward(chance))[:40] + "x"


def pairs(entries):
    return dict(entry.split("=", 1) for entry in entries)


def through_sh(rocready, script, shell="sh"):
    folder = rocready.folder.parent
    (folder / "script").write_bytes(script.encode())
    subprocess.run([shell, "script"], env=rocready.env, cwd=folder, check=True)
    words, variables = ((folder / name).read_bytes().decode().split("\0")[:-1] for name in ("words", "variables"))
    return words[2:], pairs(variables)


def as_kubernetes_expands(text, variables):
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


def as_polyaxon_renders(text):
    """Jinja leaves a line without its marks alone. The result is then tried as a Python literal."""
    if re.fullmatch(r"\{\{ globals\.run_\w+_path }}", text):
        return "/artifacts"
    assert not re.search(r"\{[{%#]|[\r\n]", text)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def variables_of(container, render=lambda text: text):
    variables = {}
    for entry in container["env"]:
        variables[render(entry["name"])] = as_kubernetes_expands(render(entry["value"]), variables)
    return variables


def plan_in(parcel):
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(parcel))) as members:
        return json.load(members.extractfile(next(name for name in members.getnames() if name.endswith("plan.json"))))


def plan_among(variables):
    count = sum(name.startswith("ROCREADY_PARCEL_") for name in variables)
    return plan_in("".join(variables[f"ROCREADY_PARCEL_{number}"] for number in range(count)))


def from_latin1(text):
    return text.encode("latin-1").decode()


def arguments_of(plan):
    return [from_latin1(word) for word in plan["command"][1:]]


def read_local(rocready, text, _folder):
    return through_sh(rocready, text)


def read_docker(rocready, text, folder):
    words, _ = through_sh(rocready, text)
    image = words.index("--entrypoint=workload") + 1
    assert f"--workdir={folder}" in words[:image]
    return words[image + 1 :], pairs(word.removeprefix("--env=") for word in words[:image] if word.startswith("--env="))


def read_kubeflow(_rocready, text, _folder):
    trainjob, parcel = yaml.safe_load_all(text)
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", trainjob["metadata"]["name"])
    return arguments_of(plan_in(parcel["binaryData"]["parcel.tar.gz"])), variables_of(trainjob["spec"]["trainer"])


def read_polyaxon(_rocready, text, _folder):
    operation = yaml.safe_load(text)
    assert re.fullmatch(r"[-\w]+", operation["name"], re.ASCII)
    variables = variables_of(operation["component"]["run"]["container"], as_polyaxon_renders)
    return arguments_of(plan_among(variables)), variables


def read_salad(_rocready, text, _folder):
    group = json.loads(text)
    variables = group["container"]["environment_variables"]
    assert re.fullmatch(r"[a-z][-a-z0-9]{0,61}[a-z0-9]", group["name"])
    assert all(re.fullmatch(r"[^\r\n\u2028\u2029]{1,1000}", value) for value in variables.values())
    plan = plan_among(variables)
    return arguments_of(plan), variables | {name: from_latin1(value) for name, value in plan["environment"].items()}


def read_slurm(rocready, text, _folder):
    """sbatch refuses a DOS line end. The probe is given the workload's words after its own three."""
    assert "\r" not in text
    assert all(re.fullmatch(r"#SBATCH --[-\w]+(=[-.:\w]+)?", line) for line in re.findall(r"(?m)^#SBATCH.*", text))
    words, variables = through_sh(rocready, text, "bash")
    return words[4:], variables


READERS = {
    "local": read_local,
    "docker": read_docker,
    "kubeflow": read_kubeflow,
    "polyaxon": read_polyaxon,
    "salad": read_salad,
    "slurm": read_slurm,
}


@pytest.mark.parametrize("platform", READERS)
def test_text_stays_text(rocready, tmp_path, platform):
    for name in ("workload", "docker", "recorder"):
        rocready.write(f"bin/{name}", RECORDER).chmod(0o755)
    rocready.write("bin/srun", SRUN).chmod(0o755)
    rocready.env.update(PATH=f"{rocready.folder / 'bin'}:{os.environ['PATH']}", HOME=str(tmp_path))

    def check(chance):
        arguments = [awkward(chance) for _ in range(12)]
        variables = {name: awkward(chance) for name in ("A", "B", "no", "True", "_1", "Y", "null", "E")}
        name, folder = one_line(chance), rocready.folder / one_line(chance)
        job = {
            "name": name,
            "image": IMAGE,
            "command": ["workload", *arguments[:4]],
            "args": arguments[4:8],
            "env": dict(list(variables.items())[:4]),
            "salad": {"organization": "acme", "gpu_class": "RX 7900 XTX"},
        }
        if platform == "slurm":
            job |= {"image": None, "slurm": {"setup": ["true"]}}
        folder.mkdir()
        (folder / "job.yaml").write_text(chance.choice([json.dumps, yaml.safe_dump])(job))
        flags = [f"--env={key}={value}" for key, value in list(variables.items())[4:]]

        flags += ["--python", rocready.folder / "bin/recorder"] * (platform == "slurm")

        words = ("--dry-run", "--cpu", "--on", platform, folder / "job.yaml", *flags, "--", *arguments[8:])
        result = rocready.run(*words)
        assert (result.status, result.json.get("name")) == (0, name), result
        given_arguments, given_variables = READERS[platform](rocready, result.json["submission"], folder)
        assert given_arguments == arguments
        assert {key: given_variables.get(key) for key in variables} == variables
        assert not list(tmp_path.rglob("marker"))
        shutil.rmtree(folder)

    for_many(25, check)
