"""The package works outside a checkout, however it was installed."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.project import ROOT, Project, town

pytestmark = pytest.mark.slow


def new_environment(folder, target):
    """pm25grid from `target`. The other packages are this environment's, whose own pm25grid is not seen."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    install = [folder / "bin" / "pip", "install", "--quiet", "--no-deps", "--ignore-installed", target]
    subprocess.run(install, check=True)
    assert (packages / "pm25grid" / "bundled" / "Snakefile").exists()
    return folder / "bin" / "pm25grid"


def repository_of_the_working_tree(folder):
    """A clone would lack edits that are not committed, and so differ from the demo that it is compared with."""
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--message", "The working tree"], cwd=ROOT, check=True)
    return folder


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_the_demo_and_a_run_from_an_install(demo, tmp_path, kind):
    if kind == "git":
        target = f"git+file://{repository_of_the_working_tree(tmp_path / 'repository')}"
    else:
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
        (target,) = tmp_path.glob("*.whl")
    command = new_environment(tmp_path / "environment", target)
    project = Project(tmp_path / "demo")
    project.call(command, "demo", ".")
    np.testing.assert_array_equal(project.values(2020), demo.values(2020))
    assert "write the cube" in project.call(command, "run", "config.yaml", "--years", "2019", "--from-stage", "cube")


def test_the_conda_environment_read_only_and_without_a_home():
    if not shutil.which("micromamba") or os.geteuid():
        pytest.skip("needs micromamba, and root to run as a user who cannot write the install")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prefix = folder / "environment"
        create = [
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            "--prefix",
            prefix,
            "--file",
            ROOT / "envs" / "pm25grid.yaml",
        ]
        subprocess.run(create, check=True)
        subprocess.run([prefix / "bin" / "pip", "install", "--quiet", "--no-deps", ROOT], check=True)
        project = town(folder / "project")
        folder.chmod(0o755)
        shutil.chown(project.folder, "nobody")
        project.environment = {
            "PATH": f"{prefix}/bin:/usr/bin:/bin",
            "HOME": "/nonexistent",
            "USER": "nobody",
        }
        nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        project.call(*nobody, "pm25grid", "run", "config.yaml", "--years", "2020")
        assert 5 < project.values(2020)[0].mean() < 25
