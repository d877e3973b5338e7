"""Which of a sandbox's archives may be unpacked on the host."""

import io
import tarfile

import pytest
from hutch._providers import downloads

LIMIT = 100_000


def entry(name, **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member


def check(folder, members, **options):
    with tarfile.open(folder / "a.tar.gz", "w:gz", **options) as tar:
        for member in members:
            tar.addfile(member, io.BytesIO(bytes(member.size)))
    downloads.check_archive(folder / "a.tar.gz", LIMIT)


BIG = entry("./big", size=60_000)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([entry("second", size=60_000)], "disk_mb"),
        ([entry(str(n)) for n in range(10)], "disk_mb"),
        ([entry("a/" * 10 + "deep")], "disk_mb"),
        ([entry("link", type=tarfile.LNKTYPE, linkname="big")], "disk_mb"),
        ([entry("link", type=tarfile.SYMTYPE, linkname="./" * 2048 + "big")], "ordinary"),
        ([entry("holes", pax_headers={"GNU.sparse.map": "0,1"})], "ordinary"),
        ([entry("wordy", pax_headers={"comment": "x" * 20_000})], "headers"),
    ],
    ids=["size", "count", "folders", "hard link", "long link", "sparse", "headers"],
)
def test_an_archive_that_would_grow_is_refused(tmp_path, monkeypatch, last, cause):
    monkeypatch.setattr(downloads, "HEADER_BYTES_MAX", 20_000)
    check(tmp_path, [BIG, entry("a/b"), entry("link", type=tarfile.SYMTYPE, linkname="big")])
    with pytest.raises(OSError, match=cause):
        check(tmp_path, [BIG, *last])


def test_headers_that_every_member_would_copy_are_refused(tmp_path):
    with pytest.raises(OSError, match="ordinary"):
        check(tmp_path, [BIG], pax_headers={"comment": "x"})
