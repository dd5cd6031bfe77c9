"""Unpack a netCDF file's compressed chunks on every core. HDF5 would take them one at a time."""

import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.core import indexing

from jaxdiag._core.pools import CORES, pool

_READ_AGAIN = ("posterior", "log_prior")  # for the choice of terms
_MOST_KEPT = 2**29  # bytes
_PLAIN_FILTERS = ([h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE])
Corner = tuple[int, ...]


def with_threaded_reads(path: Path, groups: dict[str, xr.Dataset], stack: ExitStack) -> None:
    """Change how the file's groups read their deflated variables. ``stack`` closes the file."""
    file = stack.enter_context(closing(xr.backends.CachingFileManager(h5py.File, path.resolve(), mode="r")))
    room = _MOST_KEPT
    for group, place, variable in _compressed(groups):
        stored = file.acquire().get(place)
        if _is_plain(stored, variable):
            keeps = group in _READ_AGAIN and variable.nbytes <= room
            room -= variable.nbytes * keeps
            variable.data = indexing.LazilyIndexedArray(_Deflated(file, stored, keeps))


def _compressed(groups: dict[str, xr.Dataset]) -> Iterator[tuple[str, str, xr.Variable]]:
    for group, dataset in groups.items():
        for name, variable in dataset.variables.items():
            if variable.encoding.get("zlib") and "draw" in variable.dims and name not in dataset.coords:
                yield group, f"/{group}/{name}", variable


def _is_plain(stored: Any, variable: xr.Variable) -> bool:
    """Whether the values are just the chunks' bytes, with nothing for HDF5 or xarray to fill or scale."""
    if not isinstance(stored, h5py.Dataset) or (stored.shape, stored.dtype) != (
        variable.shape,
        variable.dtype,
    ):
        return False
    options = stored.id.get_create_plist()
    filters = [options.get_filter(at)[0] for at in range(options.get_nfilters())]
    is_coded = {"scale_factor", "add_offset", "missing_value"} & variable.encoding.keys()
    if stored.dtype.kind != "f" or filters not in _PLAIN_FILTERS or is_coded:
        return False
    chunks = math.prod(math.ceil(size / step) for size, step in zip(stored.shape, stored.chunks, strict=True))
    return stored.id.get_num_chunks() == chunks and bool(
        np.isnan(variable.encoding.get("_FillValue", np.nan))
    )


class _Deflated(xr.backends.BackendArray):
    """A stored array. If it ``keeps`` its chunks, each is unpacked only once."""

    def __init__(self, file: xr.backends.CachingFileManager, stored: h5py.Dataset, keeps: bool) -> None:
        self.shape, self.dtype = stored.shape, stored.dtype
        self._file, self._place, self._chunk, self._is_shuffled = (
            file,
            stored.name,
            stored.chunks,
            stored.shuffle,
        )
        self._kept: dict[Corner, np.ndarray] | None = {} if keeps else None

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> np.ndarray:
        spans = [
            range(size)[part if isinstance(part, slice) else slice(part, part + 1 or None)]
            for part, size in zip(key, self.shape, strict=True)
        ]
        values, stored = np.empty(list(map(len, spans)), self.dtype), self._file.acquire()[self._place]

        def fill(pieces: list[tuple[tuple[int, slice, slice], ...]]) -> None:
            for piece in pieces:
                corner, taken, put = zip(*piece, strict=True)
                values[put] = self._unpacked(stored, corner)[taken]

        pieces = list(itertools.product(*map(_in_chunks, spans, self._chunk)))
        shares = [pieces[start::CORES] for start in range(min(CORES, len(pieces)))]
        list((map if len(shares) < 2 else pool(__name__).map)(fill, shares))
        return values[tuple(slice(None) if isinstance(part, slice) else 0 for part in key)]

    def _unpacked(self, stored: h5py.Dataset, corner: Corner) -> np.ndarray:
        if self._kept and corner in self._kept:
            return self._kept[corner]
        skipped, packed = stored.id.read_direct_chunk(corner)
        size = math.prod(self._chunk) * self.dtype.itemsize
        inflater = zlib.decompressobj()
        try:
            # A bit is set for each filter that was skipped. Nothing may unpack to more than a chunk.
            data = packed if skipped >> self._is_shuffled & 1 else inflater.decompress(packed, size + 1)
        except zlib.error as error:
            raise OSError(f"a chunk is damaged: {error}") from error
        if len(data) != size or not (data is packed or inflater.eof):
            raise OSError("a chunk is damaged: it has the wrong size")
        raw = np.frombuffer(data, np.uint8)
        if self._is_shuffled and not skipped & 1:
            raw = np.stack(list(raw.reshape(self.dtype.itemsize, -1)), axis=-1)
        chunk = raw.view(self.dtype).reshape(self._chunk)
        if self._kept is not None:
            self._kept[corner] = chunk
        return chunk


def _in_chunks(span: range, chunk: int) -> Iterator[tuple[int, slice, slice]]:
    """For each chunk that a rising span touches: its start, the part of it to take, and where to put that."""
    done = 0
    while done < len(span):
        start = span[done] // chunk * chunk
        count = len(range(span[done], min(span.stop, start + chunk), span.step))
        first = span[done] - start
        yield start, slice(first, first + count * span.step, span.step), slice(done, done + count)
        done += count
