"""One node's part in one attempt: meet the others, check the GPUs, run the workload, and say how it ended."""

from __future__ import annotations

import contextlib
import math
import os
import subprocess
import time
from typing import TYPE_CHECKING, NoReturn

from . import Ending, Json, from_plan
from .checker import Checker
from .diary import Diary
from .figures import Figures
from .gather import describe_node
from .hook import Hook
from .hosting import heed_stop_file, linger
from .joining import Hub, Spoke
from .log import Log
from .loop import Loop
from .memory import kills_for_memory
from .stacks import Stacks
from .tree import Tree

if TYPE_CHECKING:
    from .service import Service

OWN_FAILURE_SECONDS = 6
# Checks fail the moment that a server dies, which can be just before its exit shows. torchrun takes longer still.
SERVER_EXIT_SECONDS = 1


class Supervisor:
    def __init__(self, plan: Json) -> None:
        self._plan = plan
        self._earlier_kills = kills_for_memory()
        self._loop = Loop()
        self._diary = Diary(plan)
        self._log = Log(plan, self._loop, self._diary)
        self._tree = Tree(plan, self._loop, self._log)
        self._peers = (Hub if plan["node"] == 0 else Spoke)(plan, self._loop, self._log)
        self._hook = Hook(plan, self._loop, self._log, self._peers)
        self._stacks = Stacks(plan, self._loop, self._log, self._hook)
        self._workload: subprocess.Popen[bytes] | None = None
        self._figures: Figures | None = None
        self._started = 0.0
        if "stop_file" in plan:
            heed_stop_file(plan["stop_file"], self._loop)

    def _withdraw(self) -> NoReturn:
        """This node failed its preflight. Those who are already waiting for it need wait no longer."""
        with contextlib.suppress(Ending):
            self._peers.connect()
        raise Ending("withdrawn", detail=self._plan["withdraw"])

    def _workload_environment(self, port: int) -> dict[str, str]:
        plan = self._plan
        rendezvous = {"MASTER_ADDR": plan["master"], "MASTER_PORT": str(port)}
        shape = {"NNODES": plan["nodes"], "NODE_RANK": plan["node"], "NPROC_PER_NODE": plan["gpus"]}
        # torchrun takes its options from PET_ variables, whether rocready or the job's command starts it.
        env = rendezvous | self._peers.environment() | {f"PET_{k}": str(v) for k, v in (rendezvous | shape).items()}
        if plan.get("swift"):  # it starts torchrun itself, and reads no PET_ variable
            env["NODE_RANK"] = str(plan["node"])
            env |= rendezvous if plan["nodes"] > 1 else {}  # an inherited address may not be where the nodes met
        # torchrun has a limit of its own, of 30 seconds; recent ones let it be changed.
        env.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(max(30, math.ceil(plan["timeouts"]["stop"]))))
        self._hook.install(env)
        return env

    def _prepare_service(self) -> Service | None:
        """Node 0 tests the server. The others only run their part of it."""
        if not self._plan["service"] or self._plan["node"] != 0:
            return None
        from .service import Service  # its imports would slow every other run

        service = Service(self._plan, self._loop, self._log, self._tree)
        service.prepare()
        return service

    def _serve(self, service: Service | None, workload: subprocess.Popen[bytes], figures: Figures) -> None:
        limit = self._plan["timeouts"]["workload"] or math.inf

        def watch() -> None:
            if workload.returncode is not None:
                self._loop.end(Ending("exit", status=workload.returncode))
            elif time.monotonic() - self._started > limit:
                self._loop.end(Ending("timeout"))

        self._loop.ticks.append(watch)
        try:
            if service:
                figures.service = service.describe
                service.test(figures.metrics)
            self._peers.meet("served")
        except Ending as ending:
            if ending.reason == "service":
                self._loop.sleep(OWN_FAILURE_SECONDS if self._plan["torchrun"] else SERVER_EXIT_SECONDS)
            raise
        finally:
            self._loop.ticks.remove(watch)
        self._peers.meet("stopping")  # no node takes another's stopping for a failure of its own

    def _agree_on_start(self, command: list[str]) -> tuple[list[str], int]:
        """Node 0 names the workload's port, and the checkpoint that a recipe continues from."""
        if not self._plan["resume"]:
            return command, self._peers.meet_for_port("start", self._plan["port"])
        from .resuming import Resumption  # its imports would slow every other run

        resumption = Resumption(self._plan)
        port = self._plan["port"] or (self._peers.reserve_port() if self._plan["node"] == 0 else None)
        news = self._peers.confer(
            "start", resumption.offer(), lambda offers: resumption.decide(offers) | {"port": port}
        )
        command, report = resumption.apply(news, command)
        if report and self._plan["node"] == 0:
            self._peers.report(report)
        return command, int(news["port"])

    def _run_workload(self) -> Ending:
        """Returns how it succeeded."""
        service = self._prepare_service()
        command = [from_plan(word) for word in self._plan["command"]]
        # A platform may name the outputs by a template, which it fills in only in a variable.
        command = [os.environ["ROCREADY_OUTPUT"] if word == self._plan.get("output_word") else word for word in command]
        if self._plan.get("swift"):
            secrets = {f"${name}": os.environ.get(name, "") for name in self._plan["secrets"]["names"]}
            command = [secrets.get(word, word) for word in command]
        command, port = self._agree_on_start(command)
        env = self._workload_environment(port)
        if not self._plan["torchrun"]:
            self._peers.free_ports()  # torch's store can share a reserved port, but not every program can
        self._peers.report({"type": "started"})
        try:
            self._workload = workload = self._tree.start(command, env, folder=self._plan.get("workload_folder"))
        except OSError as error:
            raise Ending("launch", detail=f"{command[0]}: {error.strerror}") from None
        self._started = time.monotonic()
        self._peers.idle = lambda: time.monotonic() - self._tree.last_output
        self._figures = Figures(self._plan, self._loop, self._log, self._tree, self._peers, workload.pid)
        if self._plan["service"]:
            self._serve(service, workload, self._figures)
            return Ending("served")
        if not self._loop.run_until(lambda: workload.returncode is not None, self._plan["timeouts"]["workload"]):
            raise Ending("timeout")
        if workload.returncode != 0:
            raise Ending("exit", status=workload.returncode)
        return Ending("exit")

    def _install(self) -> None:
        """Installers that write one environment together ruin it. After node 0, the others find all there."""
        from .requirements import install  # its imports would slow every other run

        shared = self._plan.get("shared_python")
        if shared and self._plan["node"] != 0:
            self._peers.meet("installed")
        install(self._plan, self._loop, self._tree)
        if shared and self._plan["node"] == 0:
            self._peers.meet("installed")

    def _attempt(self) -> None:
        if self._plan["withdraw"]:
            self._withdraw()
        if self._plan["linger"]:  # a restart on a fresh disk leaves no diary, so the reader must notice it
            self._peers.report({"type": "life", "began": time.time_ns()})
        self._peers.report(describe_node(self._plan))
        self._peers.join()
        if self._plan["nodes"] > 1:
            from .paths import settle_paths  # its imports would slow every other run

            settle_paths(self._plan, self._loop, self._peers)
        if self._plan["requirements"]:
            self._install()
        if not self._plan["command"]:
            self._hook.report_checks()
            self._peers.report({"type": "started"})
        if self._plan["checks"]:
            Checker(self._plan, self._loop, self._log, self._tree, self._peers).run()
        self._finish(self._run_workload() if self._plan["command"] else Ending("done"))
        if self._plan["nodes"] > 1:
            # The job has not succeeded until it has everywhere. What happens meanwhile is a later ending.
            self._loop.winding_down = False
            self._peers.meet("succeeded")

    def _own_ending(self, ending: Ending) -> Ending:
        """The node at fault can be slower to exit than those that it brought down, so it is given a moment."""
        workload = self._workload
        if not workload or workload.returncode == 0 or ending.details.get("cause", {}).get("reason") != "exit":
            return ending
        self._loop.run_until(lambda: workload.returncode is not None or self._loop.impatient, OWN_FAILURE_SECONDS)
        return Ending("exit", status=workload.returncode) if workload.returncode else ending

    def _finish(self, ending: Ending) -> None:
        self._loop.winding_down = True
        ending = self._own_ending(ending)
        report = {"type": "end", "reason": ending.reason, "at": int(time.time() * 1000), **ending.details}
        if ending.reason == "stall" and self._workload and self._workload.returncode is None:
            self._log.say(f"rocready: the job has printed nothing for {self._plan['timeouts']['stall']:g} seconds")
            report["silent"] = self._stacks.dump()
        if self._workload:
            report["milliseconds"] = int((time.monotonic() - self._started) * 1000)
        tail = self._log.tail  # before a server has its say about being stopped
        self._tree.end(self._plan["timeouts"]["stop"] if self._workload else 0)
        self._hook.remove()
        if self._figures:
            self._figures.finish()
            self._figures = None
        if "status" in ending.details:
            report["memory_kills"] = kills_for_memory() - self._earlier_kills
            report["tail"] = self._log.tail.decode(errors="replace")
        elif ending.reason == "service":
            report["tail"] = tail.decode(errors="replace")
        self._peers.report(report | {"status": self._workload.returncode if self._workload else None})

    def _run_once(self) -> int:
        failure = None
        try:
            self._attempt()
        except Ending as ending:
            failure = ending
        except OSError as error:
            failure = Ending("error", detail=str(error))
        if failure:
            self._peers.announce(failure)
            self._finish(failure)
        self._loop.winding_down = True
        self._peers.leave()
        return 1 if failure else 0

    def _refuse_to_repeat(self) -> int:
        """Only rocready starts a job again, so that every attempt is counted and recorded."""
        self._log.say("rocready: the container was restarted; the job is not run again")
        if self._diary.status is not None:
            return self._diary.status
        self._peers.report({"type": "end", "reason": "restarted", "at": int(time.time() * 1000)})
        return 1

    def run(self) -> int:
        status = self._refuse_to_repeat() if self._diary.restarted else self._run_once()
        self._diary.write(status=status)
        self._log.repeat_essentials()
        # Whoever has stopped the container is waiting for it to exit.
        if self._plan["linger"] and not self._loop.was_stopped:
            linger(self._log)
        return status
