import contextlib
import os
import shutil
import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline
from pretend_hub import hub_with
from safetensors.torch import load_file
from torch.nn import functional
from toys import digits, through_files, tiny_model

from diffreplay import api
from diffreplay.config.study import load_study
from diffreplay.core.errors import DiffreplayError
from diffreplay.export.model import export_model
from diffreplay.methods.adapters import CLora, Merged
from diffreplay.pipeline.plan.place import methods_of
from diffreplay.report.upkeep import _bytes_beside_one_network
from diffreplay.training.checkpoints import load_denoiser
from diffreplay.training.method import Task
from diffreplay.training.tasks import TaskSettings

CONFIG = {
    "model": {"widths": [16], "max_classes": 6},
    "train": {"steps": 4, "batch_size": 8, "label_dropout": 0.3, "weight_decay": 0.1, "average": 0.5},
    "adapters": {"rank": 2},
}


def three_tasks(folder, strategy):
    study = load_study(CONFIG)
    start = None
    kept = []
    for task in (1, 2, 3):
        methods = methods_of(study, study.strategy(strategy), has_network=task > 1)
        settings = TaskSettings(model=study.model, train=study.train, task=task, methods=methods)
        start, *kept = through_files(folder, task, digits([task], 8), settings, start, kept)
    return start


@pytest.fixture(scope="module", params=["adapters", "separate_models"])
def exported(request, tmp_path_factory):
    """The folder with each task's model and the last one's export, and what diffreplay draws from that one."""
    folder = tmp_path_factory.mktemp(request.param)
    last = three_tasks(folder, request.param)
    export_model(last, folder / "export")
    return folder, api.load(last).sample(3, guidance=2).pixels


@pytest.fixture(scope="module")
def from_pretrained(tmp_path_factory):
    cache = str(tmp_path_factory.mktemp("modules"))
    with mock.patch("diffusers.utils.dynamic_modules_utils.HF_MODULES_CACHE", cache):
        yield partial(DiffusionPipeline.from_pretrained, trust_remote_code=True)


def distance(pipeline, pixels):
    images = pipeline(per_class=3, seed=0, guidance_scale=2, output_type="pt").images
    return np.abs((255 * images).round().numpy() - pixels).max()


def test_later_tasks_move_no_bit_of_earlier_ones_and_an_export_needs_no_diffreplay(exported):
    folder, drawn = exported
    for task in (1, 2):
        np.testing.assert_array_equal(drawn[: 3 * task], api.load(folder / f"model{task}").sample(3, guidance=2).pixels)
    assert all(each.any() for name, each in load_file(folder / "model3").items() if "lora_B" in name)

    assert ("with peft" in (folder / "export/README.md").read_text()) == folder.name.startswith("adapters")
    script = (
        "import sys; sys.modules['diffreplay'] = None\nfrom diffusers import DiffusionPipeline\n"
        "pipeline = DiffusionPipeline.from_pretrained('export', trust_remote_code=True)\n"
        "images = pipeline(per_class=3, seed=0, guidance_scale=2, output_type='pt').images\n"
        "(255 * images).round().byte().numpy().tofile('pixels')"
    )
    environment = os.environ | {"HF_MODULES_CACHE": str(folder / "modules")}
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, env=environment)
    assert np.abs(np.fromfile(folder / "pixels", np.uint8).astype(int) - drawn.ravel()).max() <= 1


def test_an_export_finds_its_parts_after_chdir(exported, from_pretrained, in_tmp):
    folder, drawn = exported
    with contextlib.chdir(folder):
        pipeline = from_pretrained("export")
    assert distance(pipeline, drawn) <= 1


def test_an_export_finds_its_parts_by_hub_id_and_so_does_its_saved_copy(exported, from_pretrained, in_tmp):
    folder, drawn = exported
    with hub_with(folder / "export"):
        pipeline = from_pretrained("someone/model", cache_dir="cache")
    assert distance(pipeline, drawn) <= 1
    pipeline.save_pretrained("copy")
    shutil.rmtree("cache")
    from_pretrained("copy").save_pretrained("copy")
    with hub_with(in_tmp / "copy"):
        assert distance(from_pretrained("someone/copy", cache_dir="cache"), drawn) <= 1


def test_an_export_draws_anew_unless_it_is_given_a_seed_or_generators(exported, from_pretrained):
    pipeline = from_pretrained(exported[0] / "export")

    def draw(classes=("1", "3"), **options):
        return pipeline(classes, num_inference_steps=2, output_type="pt", **options).images

    def seeded(seed):
        return torch.Generator().manual_seed(seed)

    assert not draw().equal(draw())
    assert draw(generator=seeded(1)).equal(draw(generator=seeded(1)))
    assert not draw(generator=seeded(1)).equal(draw(generator=seeded(2)))
    assert draw(generator=[seeded(1), seeded(2)])[1:].equal(draw("3", generator=seeded(2)))
    for wrong in ({"generator": [seeded(1)]}, {"generator": seeded(1), "seed": 1}):
        with pytest.raises(ValueError, match="generator"):
            draw(**wrong)


def test_a_checkpoint_leaves_the_base_where_it_is_and_counts_what_it_adds(tmp_path):
    last = three_tasks(tmp_path, "adapters")
    own = load_file(last)
    adapters = [each for name, each in own.items() if ".lora_" in name]
    assert len(own) == len(adapters) + 2  # the two tables of classes
    assert _bytes_beside_one_network(last) == 2 * sum(each.nbytes for each in own.values())
    (tmp_path / "model1").rename(tmp_path / "elsewhere")
    with pytest.raises(DiffreplayError, match=r"draws some classes by .*model1, which is missing"):
        load_denoiser(last)
    (tmp_path / "elsewhere").rename(tmp_path / "base.safetensors")
    assert load_denoiser(last).classes == {1: "1", 2: "2", 3: "3"}


def begun(method, model):
    """Returns each adapted layer's change, as a sum of outer products."""
    task = Task(1, model, digits([0], 2))
    method.begin_task(task)
    changes = {}
    for name, layer in model.named_modules():
        if hasattr(layer, "lora_A"):
            down, up = (each["default"].weight.data.normal_(std=0.1).double() for each in (layer.lora_A, layer.lora_B))
            changes[name] = sum(
                np.multiply.outer(u.numpy().ravel(), d.numpy()) for u, d in zip(up.unbind(1), down, strict=True)
            )
    return task, changes


def test_a_merge_adds_the_product_of_the_factors_and_keeps_the_answers():
    model = tiny_model()
    method = Merged(rank=3)
    before = {name: each.clone() for name, each in model.state_dict().items()}
    task, changes = begun(method, model)
    question = torch.randn(2, 1, 28, 28), torch.tensor([100, 900]), torch.tensor([0, 1])
    adapted = model(*question)
    method.end_task(task)
    assert len(changes) > 30 and model.state_dict().keys() == before.keys()
    for name, weights in model.state_dict().items():
        np.testing.assert_allclose(
            weights, before[name].numpy() + changes.get(name.removesuffix(".weight"), 0), atol=1e-6
        )
    assert functional.mse_loss(model(*question), adapted) < 1e-10


def test_c_lora_pays_for_the_overlap_with_the_sum_of_earlier_changes():
    model = tiny_model()
    state = {}
    earlier = []
    for _ in range(3):
        method = CLora(rank=2, weight=7)
        method.load_state_dict(state)
        task, changes = begun(method, model)
        expected = 7 * sum(
            ((abs(sum(each[name] for each in earlier)) * new) ** 2).sum() for name, new in changes.items()
        )
        assert torch.as_tensor(method.loss(None)).item() == pytest.approx(expected, rel=1e-4)
        method.end_task(task)
        state = method.state_dict()
        earlier = [*earlier, changes]
    assert expected > 0
