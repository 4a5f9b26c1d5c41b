import os
import subprocess
import sys
import sysconfig
import venv

import pytest
from support import ROOT, SMALL_STUDY, write_study

from prestudy import RunError
from prestudy.toolchain.cmdstan import PINNED_VERSION, choose_cmdstan


def built_cmdstan(folder, version):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


def test_the_pinned_cmdstan_is_used_unless_one_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PRESTUDY_CACHE", str(tmp_path / "cache"))
    old = built_cmdstan(tmp_path / ".cmdstan" / "cmdstan-2.9.0", "2.9.0")
    for version in ("2.37.0", "2.100.0"):
        built_cmdstan(tmp_path / ".cmdstan" / f"cmdstan-{version}", version)
    assert choose_cmdstan().prefix == tmp_path / "cache" / f"cmdstan-{PINNED_VERSION}"
    monkeypatch.setenv("CMDSTAN", str(built_cmdstan(tmp_path / "mine", "2.38.0")))
    assert choose_cmdstan().path == tmp_path / "mine"
    monkeypatch.setenv("CMDSTAN", str(old))
    with pytest.raises(RunError, match=r"2\.37 or later"):
        choose_cmdstan()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_in_any_folder(tmp_path, program, source):
    """The dependencies are borrowed from this environment; the package itself is not."""
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")

    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], check=True)

    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip("wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        target = next(tmp_path.glob("*.whl"))
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    pip("--python", home / "bin" / "python", "install", "--quiet", "--no-deps", target)
    packages = next(home.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    installed = set(packages.rglob("*"))

    folder = tmp_path / "Meine Studien (größer)"
    folder.mkdir()
    write_study(folder, SMALL_STUDY)
    done = subprocess.run(
        [home / "bin" / "prestudy", "run", "study.yaml", "--set", "grid.people=[12]"],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert (folder / "results" / "small" / "power.csv").exists()
    assert (packages / "prestudy" / "bundled" / "config" / "examples").is_dir()
    written = set(packages.rglob("*")) - installed
    assert not [path for path in written if "__pycache__" not in path.parts]
