"""The pretrained encoders, against the libraries that publish them."""

import copy

import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18, resnet34
from torchvision.transforms.functional import normalize
from transformers import Dinov2Config, Dinov2Model

from diffreplay.core.errors import DiffreplayError
from diffreplay.methods.encoder import fetch_encoder
from diffreplay.models.encoders import Dinov2, ResNet18
from diffreplay.models.quick_inference import make_quick


def test_resnet_gives_torchvisions_features_of_a_grey_picture():
    torch.manual_seed(0)
    published = resnet18().eval()
    ours = ResNet18(published.state_dict())
    published.fc = torch.nn.Identity()
    grey = torch.rand(2, 1, 64, 64)
    expected = published(normalize(grey.repeat(1, 3, 1, 1), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    torch.testing.assert_close(ours(grey), expected)


def test_the_weights_of_a_deeper_resnet_are_refused(tmp_path):
    early = {name: weights for name, weights in resnet34().state_dict().items() if not name.startswith("layer4")}
    save_file(early, tmp_path / "model.safetensors")
    with pytest.raises(DiffreplayError, match=r"(?s)layer1\.2.*no part of ResNet-18.*encoder\.weights"):
        fetch_encoder(tmp_path / "encoder", str(tmp_path))


def test_the_quickened_dinov2_gives_the_features_of_transformers():
    torch.manual_seed(0)
    config = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.2}
    published = Dinov2Model(Dinov2Config(**config)).eval()
    ours = Dinov2(config, copy.deepcopy(published.state_dict()))
    make_quick(ours, torch.device("cpu"))
    pictures = torch.rand(3, 3, 42, 56)
    expected = published(normalize(pictures, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])).pooler_output
    torch.testing.assert_close(ours(pictures), expected)
