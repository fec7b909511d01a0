import pytest

from mvloma_ros.io.recordings.pairing import DepthPairing

MS = 10**6


def ready(pairing, flush=False):
    return [(pair.image, pair.depth) for pair in pairing.ready(flush)]


def test_either_stream_may_lag():
    pairing = DepthPairing()
    pairing.add_depth(0, "d0")
    pairing.add_image(3 * MS, "i0")
    pairing.add_image(33 * MS, "i1")
    pairing.add_image(66 * MS, "i2")
    assert ready(pairing) == [("i0", "d0")]
    pairing.add_depth(70 * MS, "d2")
    assert ready(pairing) == [("i1", None), ("i2", "d2")]


def test_images_do_not_wait_for_ever():
    pairing = DepthPairing()
    for number in range(10):
        pairing.add_image(number * 33 * MS, number)
    assert ready(pairing) == [(0, None), (1, None)]


def streamed(period, offset, every=1):
    """Each image's pair, and how many still waited before the end."""
    pairing, pairs = DepthPairing(), []
    events = [(n * period, False, n) for n in range(12)]
    events += [(n * period + offset, True, n) for n in range(0, 12, every)]
    for ms, is_depth, number in sorted(events):
        (pairing.add_depth if is_depth else pairing.add_image)((10**4 + ms) * MS, number)
        pairs += pairing.ready()
    waiting = pairing.waiting
    return [*pairs, *pairing.ready(flush=True)], waiting


@pytest.mark.parametrize(
    ("period", "offset"), [(200, 30), (200, -30), (200, 90), (200, -90), (100, 45), (33, -15)]
)
def test_depth_that_is_early_or_late_finds_its_own_image_at_once(period, offset):
    pairs, waiting = streamed(period, offset)
    assert [(pair.image, pair.depth) for pair in pairs] == [(n, n) for n in range(12)]
    assert waiting == 0


def test_slower_depth_is_not_given_to_the_images_between():
    pairs, _ = streamed(50, 5, every=3)
    assert [pair.depth for pair in pairs] == [None if n % 3 else n for n in range(12)]


def test_stale_depth_is_refused_with_its_gap():
    pairs, _ = streamed(1000, 300)
    assert {pair.depth for pair in pairs} == {None}
    assert "0.3 s after the image" in pairs[0].problem
