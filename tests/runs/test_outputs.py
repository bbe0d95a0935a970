import errno
import os
import stat
import threading

import numpy as np
import pytest
import safetensors.numpy
from matplotlib.figure import Figure

import rmat_cl as rc
from rmat_models.runs.outputs import CHART, check_outputs, save_figure, table_kind, write_output

TABLE = table_kind("a forecast", "symbol,time,bands")
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permission bits")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.fixture
def figure():
    figure = Figure(figsize=(3, 3))
    figure.add_subplot().imshow(np.random.default_rng(0).random((300, 300)), interpolation="none")
    return figure


@pytest.mark.parametrize("held", [b"", b"symbol,time,bands\r\nA,1,raw\r\n"])
def test_an_empty_file_or_one_of_the_same_kind_may_be_replaced(out, held):
    out.write_bytes(held)
    check_outputs([(out, TABLE), (None, CHART)])
    assert [path.read_bytes() for path in out.parent.iterdir()] == [held]


@pytest.mark.parametrize(
    ("header", "row"), [(",note", "A,1,raw,mine"), ("", "A,1,raw,mine"), ("", "sold too early"), ("", ",,sum")]
)
def test_a_table_with_the_users_notes_is_kept(out, header, row):
    rows = "A,1,raw\n" * 20_000
    out.write_text(f"symbol,time,bands{header}\n{rows}{row}\n{rows}")
    with pytest.raises(FileExistsError, match="not a forecast as rmat-cl wrote it"):
        check_outputs([(out, TABLE)])


def test_anything_else_needs_overwrite_and_an_input_is_never_replaced(out):
    out.write_text("symbol,time,close\nbands,1,2\n")
    with pytest.raises(FileExistsError, match=r"is not a forecast .*; .* --overwrite"):
        check_outputs([(out, TABLE)])
    check_outputs([(out, TABLE)], overwrite=True)
    with pytest.raises(ValueError, match="is an input"):
        check_outputs([(out, TABLE)], inputs=[None, out], overwrite=True)


@posix
def test_what_cannot_be_written_is_refused_beforehand(out, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "dangling.csv").symlink_to(tmp_path / "gone" / "x.csv")
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    out.touch(0o444)
    before = set(tmp_path.iterdir())
    for name, cause in {
        "out.csv": "read-only",
        "folder.csv": "is a folder",
        "dangling.csv": "there is no folder",
        "loop.csv": "cannot be written",
        "gone/x.csv": "there is no folder",
        "x.txt": "must end in .csv",
        "x" * 300 + ".csv": "too long",
    }.items():
        with pytest.raises((OSError, ValueError), match=cause):
            check_outputs([(tmp_path / name, TABLE)], overwrite=True)
    with pytest.raises(ValueError, match="another of its outputs"):
        check_outputs([(tmp_path / "new.csv", TABLE), (tmp_path / "folder.csv/../new.csv", TABLE)])
    assert set(tmp_path.iterdir()) == before


@posix
@pytest.mark.parametrize("write", [write_output, rc.write_atomically])
def test_symbolic_links_and_permissions_are_kept(out, tmp_path, write):
    out.write_text("old")
    out.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(out)
    write(link, b"new")
    assert link.is_symlink()
    assert (out.read_text(), stat.S_IMODE(out.stat().st_mode)) == ("new", 0o640)


def test_hard_links_are_kept(out, tmp_path):
    out.write_text("old")
    (link := tmp_path / "link.csv").hardlink_to(out)
    write_output(out, b"new")
    assert link.read_text() == "new"
    assert set(tmp_path.iterdir()) == {out, link}


@posix
def test_a_pipe_is_written_to_and_stays_a_pipe(out):
    os.mkfifo(out)
    check_outputs([(out, TABLE)])
    writer = threading.Thread(target=write_output, args=(out, b"new"))
    writer.start()
    assert out.read_bytes() == b"new"
    writer.join()
    assert out.is_fifo()


def test_the_longest_name_can_be_written(tmp_path):
    write_output(path := tmp_path / ("x" * 240 + ".csv"), b"new")
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize("suffix", CHART.suffixes)
def test_our_charts_are_told_from_other_pictures(figure, tmp_path, suffix):
    figure.savefig(path := tmp_path / f"chart{suffix}")
    with pytest.raises(FileExistsError, match="--overwrite"):
        check_outputs([(path, CHART)])
    save_figure(figure, path, dpi=130)
    check_outputs([(path, CHART)])


def test_a_full_disk_leaves_the_earlier_chart(figure, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "chart.png").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space left.*chart\.png"):
        save_figure(figure, path, dpi=30)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


ARRAYS = {
    "weight": np.arange(6, dtype=">f4").reshape(2, 3).T,
    "step": np.array(3),
    "none": np.zeros((0, 2)),
    "mask": np.array([True, False]),
}


def test_no_changed_byte_of_a_checkpoint_changes_what_loads(tmp_path):
    rc.save(ARRAYS, path := tmp_path / "x.safetensors")
    whole = path.read_bytes()
    np.testing.assert_equal(rc.load_arrays(path), ARRAYS)
    refused = 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            np.testing.assert_equal(rc.load_arrays(path), ARRAYS)
        except ValueError as error:
            assert "x.safetensors" in str(error)
            refused += 1
    assert refused > len(whole) - 40  # all but the bytes that name the checksum


def test_checkpoints_pass_to_and_from_other_programs(tmp_path):
    rc.save(ARRAYS, path := tmp_path / "x.safetensors", {"author": "me"})
    arrays = safetensors.numpy.load_file(path)
    assert safetensors.safe_open(path, "np").metadata()["author"] == "me"
    safetensors.numpy.save_file(arrays, other := tmp_path / "y.safetensors")
    np.testing.assert_equal(rc.load_arrays(other), ARRAYS)
