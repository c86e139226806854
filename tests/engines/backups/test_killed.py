"""The real commands get a real SIGKILL, from themselves, as they come to each of their steps."""

import signal
import subprocess
import sys

import pytest

from lakeward.backups.restoring import restore
from lakeward.service import open_service
from lakeward.settings import Settings
from lakeward_catalog.errors import LakewardError
from tests.service.backups.place import opened
from tests.service.server import environment

KILLING = """
import os, pkgutil, signal, sys
from lakeward.cli.main import main
holder, _, name = sys.argv.pop(1).rpartition(".")
setattr(pkgutil.resolve_name(holder), name, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
main()
"""
ROWS = [{"id": 1, "v": "b"}, {"id": 2, "v": "b"}]


def killed(step, home, *arguments, env=None):
    command = [sys.executable, "-c", KILLING, step, *map(str, arguments)]
    done = subprocess.run(command, env=environment(home, env), capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def rows_in(home, **settings):
    with opened(home, **settings) as place:
        return place.table().iceberg().scan().to_arrow().sort_by("id").to_pylist()


@pytest.mark.parametrize("step", ["lakeward.backups.rows.dump", "lakeward.backups.archive.flush_to_disk"])
def test_a_killed_backup_leaves_the_earlier_one_and_the_next_tidies_up(taken, tmp_path, step):
    (file := tmp_path / "backups/nightly").parent.mkdir()
    file.write_bytes(taken.file.read_bytes())
    killed(step, taken.home.path, "backup", file)
    assert file.read_bytes() == taken.file.read_bytes()
    assert [path.stat().st_mode & 0o777 for path in file.parent.glob(".*")] == [0o600]
    taken.back_up(file)
    assert list(file.parent.iterdir()) == [file]
    assert restore(Settings(home=tmp_path / "new"), file).tables_verified == 1


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ("lakeward.backups.archive.flush_to_disk", "sqlite"),
        ("lakeward.backups.pausing.begin", "sqlite"),
        ("lakeward.home:Home.save_root_credential", "postgresql"),
        ("lakeward.backups.target:Target.finish", "sqlite"),
        ("lakeward.backups.target:Target.finish", "postgresql"),
    ],
)
def test_a_killed_restore_is_not_served_and_the_next_finishes_it(taken, postgres, tmp_path, step, kind):
    home, url = tmp_path / "new", postgres.new_database() if kind == "postgresql" else None
    killed(step, home, "restore", taken.file, env={"LAKEWARD_DATABASE_URL": url or ""})
    with pytest.raises(LakewardError, match=r"restore into .* has not finished"):
        open_service(Settings(home=home, database_url=url))
    restored = restore(Settings(home=home, database_url=url), taken.file)
    assert (restored.tables_verified, restored.database) == (1, kind)
    assert rows_in(home, database_url=url) == ROWS
