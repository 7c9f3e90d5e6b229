"""Copied to sitecustomize.py on the workload's path, so it runs as each of its Pythons starts. hook.py prepares it.

On SIGURG, it writes every thread's stack beside this file. Any process ignores SIGURG by default, so one that lacks
this hook is not harmed by the question.
"""

import faulthandler
import importlib
import os
import signal
import sys


def _install() -> None:
    folder = os.path.dirname(__file__)
    try:
        if os.path.exists(os.path.join(folder, "stacks")):
            fd = os.open(os.path.join(folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            faulthandler.register(signal.SIGURG, fd, all_threads=True)
        if "TORCHELASTIC_RUN_ID" in os.environ and os.path.exists(os.path.join(folder, "rocready_binding.py")):
            importlib.import_module("rocready_binding").bind_rank(folder)
    except Exception:  # nothing here is worth the workload
        pass

    # Step aside for the sitecustomize that this one hides, if there is one.
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_install()
