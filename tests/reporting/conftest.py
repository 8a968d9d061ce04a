"""Fork each kernel from a process that has imported the libraries, which saves 10 s a chapter."""

import multiprocessing
import os
import time
from types import SimpleNamespace

import pytest
from jupyter_client.provisioning import local_provisioner

PRELOADED_MODULES = """
    ipykernel.kernelapp seaborn lifelines gseapy statsmodels.stats.multitest sklearn.ensemble
    sklearn.manifold torch._dynamo cmgl_utils.models.nn.geometric
""".split()
KERNEL_PROGRAM = """
import os, sys
from ipykernel.kernelapp import launch_new_instance
os.setsid()
os.environ.clear()
os.environ.update(environment)
sys.argv[1:] = arguments
launch_new_instance()
"""


def fork_kernel(command, env, **_):
    """Start the kernel of `command`, and return the parts of `Popen` that Jupyter uses."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    variables = {"environment": dict(env), "arguments": command[3:]}  # after `python -m MODULE`
    process = context.Process(target=exec, args=(KERNEL_PROGRAM, variables))
    process.start()
    while os.getpgid(process.pid) != process.pid:  # Jupyter signals the kernel's process group
        time.sleep(0.01)
    return SimpleNamespace(
        pid=process.pid,
        poll=lambda: process.exitcode,
        wait=lambda: process.exitcode,
        send_signal=lambda number: None,  # Jupyter calls it only if that group has exited
        **dict.fromkeys(["stdin", "stdout", "stderr"]),
    )


@pytest.fixture
def chapter_directory(tmp_path, monkeypatch):
    """An empty working directory, and forked kernels that use one thread."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(local_provisioner, "launch_kernel", fork_kernel)
