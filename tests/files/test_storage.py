import subprocess
import sys

import pytest
from pyarrow import fs

from raytst import UserError, storage
from raytst.storage import Location, locked

KILLED = """
import os, sys
from raytst.storage import Location
with Location.of(sys.argv[1]).staged() as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_a_locked_folder_is_refused_until_it_is_released(tmp_path):
    folder = Location.of(tmp_path / "run")
    with locked(folder), pytest.raises(UserError, match="another process"), locked(folder):
        pass
    with locked(folder):
        assert folder.is_folder()


def test_a_folder_is_copied_to_a_store_and_read_back_locally(tmp_path, monkeypatch):
    store = fs._MockFileSystem()
    store.create_dir("bucket/model/inner")
    monkeypatch.setattr(storage, "_filesystem", lambda *_: store)
    files = {"a": b"1", "inner/b": b"2"}
    for name, data in files.items():
        (Location.of(tmp_path) / name).write_bytes(data)
    Location.of(tmp_path).copy_to(remote := Location.of("mock://bucket/model"))
    with remote.local() as path:
        assert {name: (path / name).read_bytes() for name in files} == files
    assert not path.exists()


def test_the_draft_of_a_killed_process_is_removed_and_a_live_one_is_not(tmp_path):
    with Location.of(tmp_path / "live").staged() as draft:
        draft.write_text("whole")
        subprocess.run([sys.executable, "-c", KILLED, tmp_path / "killed"], check=False)
        assert len(list(tmp_path.glob(".draft-*"))) == 2
        Location.of(tmp_path / "next").write_bytes(b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["live", "next"]


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (file := tmp_path / "private").touch(0o600)
    Location.of(file).write_bytes(b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)
