"""A clock that a test puts forward, through libfaketime.

On a clock that merely runs fast, a stand-in that answers late on a busy machine would seem to have timed out.
"""

import select
import threading
import time
from glob import glob

from harness import PATIENCE, need
from limits import CAPS


class Clock:
    def __init__(self, file):
        # Not asked of its command, which fails where a killed process with the same id has left a semaphore behind.
        libraries = [*glob("/usr/lib*/faketime/libfaketimeMT.so.1"), *glob("/usr/lib/*/faketime/libfaketimeMT.so.1")]
        need(libraries, "faketime")
        self._file, self._ahead, self._lock = file, 0, threading.Lock()
        self._began = time.monotonic()
        self.skip(0)
        self._library = libraries[0]
        settings = [f"FAKETIME_TIMESTAMP_FILE={file}", "FAKETIME_NO_CACHE=1", "NO_FAKE_STAT=1"]
        self.prefix = [*CAPS, "env", f"LD_PRELOAD={self._library}", *settings]

    def preload(self, library):
        """Another library, in each prefix from now on."""
        self.prefix[self.prefix.index(f"LD_PRELOAD={self._library}")] += f":{library}"
        self._library += f":{library}"

    def fast(self, times):
        """A prefix for a clock that runs so many times as fast instead, for pauses in which nothing wakes a process."""
        return [*CAPS, "env", f"LD_PRELOAD={self._library}", f"FAKETIME=+0 x{times}"]

    def skip(self, milliseconds):
        """A process that sleeps notices when it next wakes."""
        with self._lock:
            self._ahead += milliseconds
            self._file.with_suffix(".new").write_text(f"+{self._ahead / 1000:.3f}\n")
            self._file.with_suffix(".new").replace(self._file)

    def outlast(self, milliseconds, has_ended):
        """Goes forward by steps until a wait that has begun ends, which it must not do before that time."""
        while not has_ended():
            assert time.monotonic() - self._began < PATIENCE
            self.skip(milliseconds / 4)
            time.sleep(0.15)
        assert (time.monotonic() - self._began) * 1000 + self._ahead >= milliseconds

    def silence(self, milliseconds, after=b"", again=False):
        """A reply for `ApiServer`: nothing for that long, perhaps `again` each second, until the client hangs up."""

        def reply(handler):
            handler.wfile.write(after)
            self.skip(milliseconds)
            while not select.select([handler.connection], [], [], 1)[0]:
                self.skip(milliseconds * again)

        return reply
