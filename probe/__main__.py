"""The probe's entry point: `python PROBE PLAN.json [COMMAND...]` supervises one node of one attempt."""

import json
import os
import sys


def main() -> int:
    if sys.version_info < (3, 9):  # noqa: UP036 - an older Python gets a sentence, not a traceback
        sys.exit("rocready needs Python 3.9 or later, not " + sys.version.split()[0])

    if sys.argv[1] == "--checks":
        from rocready_probe import checks

        checks.serve(*sys.argv[2:])

    if sys.argv[1] == "--jupyter":
        from rocready_probe.requirements import become_jupyter

        become_jupyter(*sys.argv[2:])

    from rocready_probe.hosting import settle
    from rocready_probe.supervisor import Supervisor

    with open(sys.argv[1], encoding="utf-8") as file:
        plan = json.load(file)
    if sys.argv[2:]:
        plan["command"] = [os.fsencode(word).decode("latin-1") for word in sys.argv[2:]]
    settle(plan, os.path.dirname(sys.argv[1]))
    return Supervisor(plan).run()


sys.exit(main())
