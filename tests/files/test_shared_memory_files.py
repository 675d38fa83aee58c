"""A saved workspace keeps which arrays share memory, and which containers are one object."""

import random
from itertools import combinations

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

from file_helpers import mutate_file, seal, split
from jitinterp import FormatError, jit, load, save
from jitinterp.plan import Workspace
from storage_samples import WORKSPACE_SAMPLE

COPIED_VIEWS = WORKSPACE_SAMPLE.with_name("workspace1_copied_views.jit")
SHARED_VIEWS = WORKSPACE_SAMPLE.with_name("workspace1_shared_views.jit")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.jit"


def round_trip(blobs, path):
    save(Workspace(blobs), path)
    return load(path)


def assert_behave_alike(old, new):
    """Equal now, and after a write through each array in turn."""
    for a, b in combinations(old, 2):
        assert np.shares_memory(old[a], old[b]) == np.shares_memory(new[a], new[b])
        assert (old[a] is old[b]) == (new[a] is new[b])
    for turn, written in enumerate([None, *old]):
        if written is not None and old[written].flags.writeable:
            for array in (old[written], new[written]):
                for count, index in enumerate(np.ndindex(array.shape)):
                    array[index] = (turn + count) % 100
        for name, array in old.items():
            assert (new[name].dtype, new[name].shape) == (array.dtype, array.shape)
            assert new[name].tobytes() == array.tobytes()
            assert new[name].flags.aligned or not array.flags.aligned


def sample_blobs():
    p, history = np.arange(6.0), [1, 2.5]
    views = {"w": p[:4].reshape(2, 2).T, "back": p[::-2], "bits": p.view(np.uint64)}
    wide = np.broadcast_to(p[:2], (2, 2))
    return {"params": p, "same": p, **views, "wide": wide, "lists": (history, history)}


@pytest.mark.parametrize(("sample", "shares"), [(COPIED_VIEWS, False), (SHARED_VIEWS, True)])
def test_the_samples_always_load(sample, shares):
    """Never write these files again. The first is from a release that copied each view."""
    loaded = load(sample)
    np.testing.assert_equal(dict(loaded), sample_blobs())
    assert loaded["params"] is loaded["same"] and loaded["w"].flags.f_contiguous
    for name in ("w", "back", "bits", "wide"):
        assert np.shares_memory(loaded["params"], loaded[name]) == shares
    assert (loaded["lists"][0] is loaded["lists"][1]) == shares


CASES = {
    "a reshaped part": lambda x: [x, x[:4].reshape(2, 2)],
    "a transpose": lambda x: [x.reshape(4, 6), x.reshape(4, 6).T],
    "backwards": lambda x: [x[::-1], x[20:3:-3]],
    "no saved base": lambda x: [x[2:9], x[7:15], x[14:20], x[20:]],
    "other dtypes": lambda x: [x.view("u1")[3:50], x[1:5], x.view("c16"), x.view("f4")[1::2]],
    "parts of complex": lambda x: [x.view("c16")[1:], x.view("c16").real, x.view("c16").imag],
    "a mask in an arena": lambda x: [x.view("u1"), x.view(bool)[:8], x[1:]],
    "unaligned": lambda x: [x.view("u1")[1:17].view("f8"), x[:2]],
    "one array twice": lambda x: [x, x, x[...], x[3, ...]],
    "a row and a column": lambda x: [x.reshape(4, 6)[1], x.reshape(4, 6)[:, 2]],
    "a broadcast": lambda x: [x[:3], np.broadcast_to(x[:3], (2, 3))],
    "windows": lambda x: [x, sliding_window_view(x, 3)],
    "itself": lambda x: [as_strided(x, (3, 3), (8, 8))],
    "no common base": lambda x: [np.frombuffer(x.data), np.frombuffer(x.data, offset=16)],
    "a huge idle stride": lambda x: [x[:3], as_strided(x, (1, 2), (2**60, 8)), x[:0]],
}


@pytest.mark.parametrize("name", CASES)
def test_writes_show_where_they_did(name, path):
    blobs = {str(k): x for k, x in enumerate(CASES[name](np.arange(24.0)))}
    loaded = round_trip(round_trip(blobs, path), path)
    assert [x.flags.writeable for x in loaded.values()] == [
        x.flags.writeable for x in blobs.values()
    ]
    assert_behave_alike(blobs, loaded)


def test_random_views(path):
    rng = random.Random(0)

    def view(x):
        x = x.view(rng.choice(["i8", "i8", "f8", "i2", "u1"]))
        key = [
            rng.choice(
                [rng.randrange(n), slice(rng.randrange(n), None, rng.choice([1, 2, -1, -3]))]
            )
            for n in x.shape
        ]
        x = x[(*key, ...)]
        return x.transpose(rng.sample(range(x.ndim), x.ndim))

    for _ in range(300):
        base = np.arange(60).reshape(3, 4, 5)
        blobs = {str(k): view(base) for k in range(rng.randint(2, 5))}
        assert_behave_alike(blobs, round_trip(blobs, path))


def test_the_rest_of_a_base_is_not_saved(path):
    table = np.full((200, 500), 12345.678)
    table[:, [7, 8, 499]] = 1
    blobs = {"pair": table[:, 7:9], "head": table[50::-1, 8], "last": table[:, 499]}
    loaded = round_trip(blobs, path)
    assert path.stat().st_size < 6000
    assert_behave_alike(blobs, loaded)

    table[0] = 2
    save(Workspace({"row": table[0], "column": table[:, 7]}), path)
    assert np.float64(12345.678).tobytes() not in path.read_bytes()


def test_many_views_and_views_inside_containers(path):
    table = np.zeros((3, 2000))
    loaded = round_trip({"table": table, "nested": {"columns": list(table.T)}}, path)
    jit(lambda x: np.add(x, 1, out=x), strict=True)(loaded["table"])
    assert_array_equal(loaded["nested"]["columns"], np.ones((2000, 3)))


def test_one_list_or_dict_stays_one(path):
    history = [0.5]
    state = {"history": history, "other": [0.5]}
    loaded = round_trip({"state": state, "history": history, "again": (state,)}, path)
    loaded["history"].append(1)
    assert loaded["again"][0] is loaded["state"]
    assert loaded["state"] == {"history": [0.5, 1], "other": [0.5]}


FORGED = [
    *({"offset": offset} for offset in (1, 48, 2**63, 2**64 - 8)),
    *({"shape": shape} for shape in ([7], [0], [2**61 + 1], [2**64 - 1], [], [1] * 33)),
    *({"strides": strides} for strides in ([9], [-8], [-(2**63)], [], [8, 8])),
    {"shape": [5], "strides": [2**62]},
    {"shape": [1], "strides": [2**62]},
    {"shape": [2, 2], "strides": [2**63 - 1, -(2**63 - 1)]},
    {"shape": [2**40, 2**40], "strides": [0, 0]},
    *({"dtype": dtype} for dtype in (0, 14, 99)),
    {"tensor": 1},
    {"tensor": 9},
]


@pytest.mark.parametrize("fields", FORGED, ids=str)
def test_a_forged_view_is_refused(fields, path):
    x = np.arange(6.0)
    save(Workspace({"x": x, "y": x[...], "apart": np.ones(6)}), path)
    message, elements = split(path.read_bytes())
    view = message.workspace.views[0]
    for name in fields:
        view.ClearField(name)
    view.MergeFrom(type(view)(**fields))
    path.write_bytes(seal(message, elements))
    with pytest.raises(FormatError):
        load(path)


def test_forged_references_are_refused(path):
    save(Workspace({"a": []}), path)
    message, _ = split(path.read_bytes())
    blobs = message.workspace.blobs
    for level in range(30):
        blobs.keys.append(str(level))
        for _ in range(9):
            (blobs.items[level + 1 :] or [blobs.items.add()])[0].list.items.add(earlier=level)
    path.write_bytes(seal(message))
    with pytest.raises(FormatError, match="values in a workspace"):
        load(path)
    for reference in ({"earlier": 0}, {"view": 0}):
        blobs.items[0].list.ClearField("items")
        blobs.items[0].list.items.add(**reference)
        path.write_bytes(seal(message))
        with pytest.raises(FormatError, match="it refers to"):
            load(path)


def test_a_mutant_is_refused_or_stays_inside_its_buffer(path):
    rng, data, count = random.Random(0), SHARED_VIEWS.read_bytes(), 0
    for _ in range(1000):
        path.write_bytes(mutate_file(data, rng))
        try:
            loaded = load(path)
        except FormatError:
            continue
        for x in loaded.values():
            if isinstance(x, np.ndarray) and x.base is not None:
                (low, high), (start, end) = map(np.lib.array_utils.byte_bounds, (x, x.base))
                assert start <= low <= high <= end
                count += 1
    assert count > 100
