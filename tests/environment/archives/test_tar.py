import io
import tarfile

import pytest

from symgraph.environment.archives.refusal import RefusedError
from symgraph.environment.archives.tar import tar_members


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("bytes_read", [0, 100_000])
def test_a_large_file_may_be_left_unread(bytes_read):
    tar = header("licence", 1 << 20) + bytes(1 << 20) + header("list", 2) + b"[]".ljust(2048, b"\0")
    found = {m.name: file.read(bytes_read) for m, file in tar_members(io.BytesIO(tar))}
    assert found == {"licence": bytes(bytes_read), "list": b"[]"[:bytes_read]}


def test_a_file_that_claims_terabytes_is_not_skipped():
    with pytest.raises(RefusedError, match="256 MiB of unused data"):
        list(tar_members(io.BytesIO(header("huge", 1 << 50))))


def test_the_size_of_a_folder_makes_no_room_for_a_header():
    tar = header("folder", 1 << 20, tarfile.DIRTYPE) + header("name", 1 << 19, b"L")
    with pytest.raises(RefusedError, match="header past the limit"):
        list(tar_members(io.BytesIO(tar + bytes(1 << 20))))
