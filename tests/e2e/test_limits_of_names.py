"""A long name is cut to what each platform takes, and what tells one run from another is kept."""

import re

import pytest
from limits import CAPS, limit
from salad_cloud import IMAGE, section

# For each limit: the job's lines, how much of the limit is not the name's, and where the name shows.
NAMES = {
    "kubeflow/manifest.c:LONGEST_NAME": ("platform: kubeflow", len("-dry-run"), r"\n  name: (a+)-dry-run\n"),
    "operation.c:LONGEST_NAME": ("platform: polyaxon", 0, r"\nname: (a+)\n"),
    "group.c:LONGEST_LABEL": (section(organization="acme", project="ml"), 0, r'"name": "rocready-(a+)-dry-run-1"'),
    "slurm/script.c:LONGEST_NAME": ("platform: slurm", 0, r"--job-name=(a+)-dry-run\n"),
}


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_cut(rocready, name):
    lines, rest, pattern = NAMES[name]
    rocready.prefix, most = CAPS, limit(name) - rest
    job = f"name: {'a' * most}b\nimage: {IMAGE}\ncommand: ['true']\n{lines}"
    result = rocready.job(job, "--dry-run", env={"HOME": str(rocready.folder), "POLYAXON_HOST": "http://127.0.0.1:1"})
    assert set(re.findall(pattern, result.json["submission"])) == {"a" * most}, result
