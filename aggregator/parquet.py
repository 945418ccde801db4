"""Rows to the bytes of a Parquet file and back, such that any damage shows.

Page checksums leave the footer unguarded, DuckDB ignores them, and PyArrow checks them only by
decoding every page. So each file's footer also holds a seal: its format and a hash of all its
bytes. Other readers see one more key in the metadata.
"""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.result import SCHEMA_VERSION

_MARK = b"fleetbench-format-"
_SEAL = re.compile(_MARK + rb"([0-9]+)-xxh3-([0-9a-f]{16})")
_BLANK = b"0" * 16
_ROW_GROUP_ROWS = 122_880  # DuckDB's own size: it scans row groups in parallel


class DamagedError(Exception):
    """The bytes are not a sound file of results."""


class NewerFormatError(Exception):
    def __init__(self, version: int) -> None:
        super().__init__(f"has format {version}, and this fleetbench reads up to {SCHEMA_VERSION}")


def encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    version = max(table["schema_version"].unique().to_pylist(), default=SCHEMA_VERSION)
    with pq.ParquetWriter(sink, SCHEMA, compression="zstd", write_page_checksum=True) as writer:
        writer.write_table(table, row_group_size=_ROW_GROUP_ROWS)
        writer.add_key_value_metadata({"seal": b"%b%d-xxh3-%b" % (_MARK, version, _BLANK)})
    data: bytes = sink.getvalue().to_pybytes()
    seal = _find_seal(data)
    assert seal
    return data[: seal.start(2)] + _digest(data, seal) + data[seal.end(2) :]


def verify_seal(data: bytes) -> bool:
    """Whether the file has a seal. Raises an error if the seal is broken, or of a newer format."""
    if not (seal := _find_seal(data)):
        return False
    if seal[2] != _digest(data, seal):
        raise DamagedError("it has changed since it was written")
    if int(seal[1]) > SCHEMA_VERSION:
        raise NewerFormatError(int(seal[1]))
    return True


def decode(data: bytes) -> pa.Table:
    """Also reads a file that another program wrote, if it has our columns."""
    verify_seal(data)
    try:
        table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        if "schema_version" in table.column_names:
            versions = table["schema_version"].cast(pa.int32()).unique().drop_null().to_pylist()
            if max(versions, default=0) > SCHEMA_VERSION:
                raise NewerFormatError(max(versions))
        if lacking := [name for name in SCHEMA.names if name not in table.column_names]:
            raise DamagedError(f"it lacks the column {lacking[0]}")
        table = table.select(SCHEMA.names).cast(SCHEMA)
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = "a page fails its checksum" if "CRC" in str(error) else "it is not readable Parquet"
        raise DamagedError(cause) from error
    for name in (*KEY, "node", "status", "measured_at"):
        if table[name].null_count:
            raise DamagedError(f"a row has no {name}")
    return table


def _find_seal(data: bytes) -> re.Match[bytes] | None:
    # Stored text may hold the mark too, but the footer's metadata comes after all of that.
    return _SEAL.match(data, max(data.rfind(_MARK), 0))


def _digest(data: bytes, seal: re.Match[bytes]) -> bytes:
    """Of the file, with blanks where the digest itself goes."""
    view, digest = memoryview(data), xxhash.xxh3_64()
    for piece in (view[: seal.start(2)], _BLANK, view[seal.end(2) :]):
        digest.update(piece)
    return digest.hexdigest().encode()
