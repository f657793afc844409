"""A write that fails leaves the earlier file whole."""

import errno

import pytest

from posterity.errors import UsageError
from posterity.files.atomic import check_writable, remove_leftovers, replacing


def test_a_full_disk_keeps_the_earlier_file(write, tmp_path):
    path = write("fit.nc", "earlier")
    with pytest.raises(UsageError, match="No space left"), replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_permissions_and_its_links(write, tmp_path):
    path = write("fit.nc", "earlier")
    path.chmod(0o600)
    (tmp_path / "link.nc").symlink_to(path)
    with replacing(tmp_path / "link.nc") as temporary:
        temporary.write_text("later")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


def test_outputs_that_cannot_be_written_are_known_beforehand(write, tmp_path):
    for path in (tmp_path / "absent" / "fit.nc", tmp_path):
        with pytest.raises(UsageError, match="cannot write"):
            check_writable(path)
    data = write("data.csv", "x\n1\n")
    with pytest.raises(UsageError, match="is an input"):
        check_writable(data, [str(data)])


def test_only_a_files_own_leftovers_are_removed(tmp_path):
    with replacing(tmp_path / "other.nc") as busy:
        with replacing(tmp_path / "fit.nc") as temporary:
            pass
        temporary.write_text("left by a kill")
        remove_leftovers(tmp_path / "fit.nc")
        assert busy.exists() and not temporary.exists()
