from mvloma_ros.io.pairing import DepthPairing

MS = 10**6


def test_either_stream_may_lag():
    pairing = DepthPairing()
    pairing.add_depth(0, "d0")
    pairing.add_image(3 * MS, "i0")
    pairing.add_image(33 * MS, "i1")
    pairing.add_image(66 * MS, "i2")
    assert list(pairing.ready()) == [("i0", "d0")]
    pairing.add_depth(70 * MS, "d2")
    assert list(pairing.ready()) == [("i1", None), ("i2", "d2")]


def test_images_do_not_wait_for_ever():
    pairing = DepthPairing()
    for number in range(10):
        pairing.add_image(number * 33 * MS, number)
    assert list(pairing.ready()) == [(0, None), (1, None)]
