"""Runs scripts that share their imports. The imports are made once, and each script runs in a fork, where it may crash.

It reads a JSON list of scripts from its input, and writes how each one ended, what it printed and its errors.
"""

import gc
import json
import os
import resource
import signal
import sys
import tempfile
import traceback

TIMEOUT = 120


def run_in_fork(script):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        if not (child := os.fork()):
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)
            signal.alarm(TIMEOUT)
            try:
                exec(script, {})
                sys.stdout.flush()
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        out.seek(0)
        err.seek(0)
        return signal.Signals(-status).name if status < 0 else status, out.read().strip(), err.read()


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # or OpenVINO would report its import
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    scripts = json.load(sys.stdin)
    for script in scripts:
        exec(script.partition("\n\n")[0], {})
    gc.freeze()  # or the first collection would copy every page of the fork
    json.dump([run_in_fork(script) for script in scripts], sys.stdout)
