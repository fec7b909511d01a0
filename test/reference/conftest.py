import sys
from unittest.mock import Mock, patch

import pytest

# LoMa needs only torchvision's VGG, and its compiled part does not load beside every torch.
sys.modules["torchvision._meta_registrations"] = Mock()


@pytest.fixture
def random_loma():
    """Builds the authors' model of that preset without downloading its weights."""
    from loma import loma

    def build(preset):
        with patch("torch.hub.load_state_dict_from_url"), patch("torch.nn.Module.load_state_dict"):
            return loma.LoMa(getattr(loma, preset)(mp=False, weights_url=None))

    return build
