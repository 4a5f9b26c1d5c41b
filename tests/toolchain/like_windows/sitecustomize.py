"""On the PYTHONPATH, this takes from every Python process some of what native Windows lacks."""

import errno
import fcntl
import os
import pkgutil
import platform
import signal
import sys
import warnings

import psutil

for module, names in {
    os: "fork killpg setsid getpgid sched_getaffinity",
    signal: "SIGPIPE SIGHUP SIGUSR1 SIGALRM",
    psutil: "RLIMIT_AS RLIM_INFINITY",
}.items():
    for name in names.split():
        delattr(module, name)
os.process_cpu_count = os.cpu_count
sys.modules["resource"] = None
# With PYTHONWARNDEFAULTENCODING.
warnings.simplefilter("ignore", EncodingWarning)
warnings.filterwarnings("error", category=EncodingWarning, module="prestudy")


def system(real=platform.system):
    """Libraries that were told so would call on Windows itself."""
    return "Windows" if sys._getframe(1).f_globals["__name__"].startswith("prestudy") else real()


def fsync(descriptor, real=os.fsync):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    real(descriptor)


def iter_modules(*arguments, real=pkgutil.iter_modules, **options):
    """By which Snakemake finds its plugins. SLURM's is not installed on Windows."""
    return (module for module in real(*arguments, **options) if "slurm" not in module.name)


platform.system, os.fsync, pkgutil.iter_modules = system, fsync, iter_modules
