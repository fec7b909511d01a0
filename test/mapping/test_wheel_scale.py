import numpy as np
import pytest

from benchmarks.synthetic import Site, circle
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.system import BackEnd


@pytest.mark.parametrize("slip", [0, 1.5])
def test_wheels_give_one_cameras_map_its_metres_though_they_slip_and_start_again(slip):
    site, updates = Site(circle(30, laps=0.3)), []
    back_end = BackEnd(MapSettings(), site, updates.append)
    for number, pose in enumerate(site.poses):
        star = site.next_star(number)
        wheels = pose.scaled(1 + 0.1 * slip * (number == 9))
        back_end.add(star, site.snapshot(star), wheels=(number // 20, wheels))
    assert [update.local_map.metric for update in updates[:5]] == [False] * 3 + [True] * 2
    atlas = back_end.mapper.atlas
    first, last = (atlas.pose((0, number))[2] for number in (0, 29))
    assert first.distance_to(last) == pytest.approx(
        site.poses[0].distance_to(site.poses[29]), rel=0.01
    )
    np.testing.assert_allclose(first.translation, 0, atol=1e-9)
