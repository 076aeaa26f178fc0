import json

import numpy as np
import pytest
import torch
import yaml
from diffusers import DDIMPipeline, DDIMScheduler, DDPMPipeline, DDPMScheduler, UNet2DModel
from project import Project, plan_of
from toys import tiny_model, write_class

from diffreplay import api
from diffreplay.config.data import ImageShape
from diffreplay.config.network import Model
from diffreplay.config.sampler import Sampler
from diffreplay.config.study import load_study
from diffreplay.core.errors import DiffreplayError
from diffreplay.export.model import export_model
from diffreplay.models.networks import new_denoiser
from diffreplay.models.pretrained import pretrained_denoiser
from diffreplay.models.sampling import FINISHING, sample
from diffreplay.training.checkpoints import load_denoiser, save_denoiser

GREY = ImageShape()


def publish(folder, unet=(), **schedule):
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2, "layers_per_block": 1}
    form = {"in_channels": 1, "out_channels": 1, "block_out_channels": [4, 8], "norm_num_groups": 2} | dict(unet)
    DDPMPipeline(UNet2DModel(28, **blocks, **form), DDPMScheduler(**schedule)).save_pretrained(folder)
    return str(folder)


def assert_draws_as_diffusers(name, shape, steps, folder):
    pipeline = DDIMPipeline.from_pretrained(name, use_safetensors=True)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, timestep_spacing="trailing")
    generators = [torch.Generator().manual_seed(seed) for seed in (3, 4)]
    expected = pipeline(2, generators, 1.0, steps, use_clipped_model_output=True, output_type="np").images
    save_denoiser(folder / "base", pretrained_denoiser(Model(pretrained=name), shape))
    model = load_denoiser(folder / "base")
    drawn = sample(model, [0, 7], [3, 4], Sampler(steps=steps, order=1))
    np.testing.assert_allclose((drawn.permute(0, 2, 3, 1) + 1) / 2, expected, atol=2e-3)
    return model


@pytest.mark.parametrize(
    "schedule",
    [
        {},
        {"prediction_type": "v_prediction", "beta_schedule": "scaled_linear", "num_train_timesteps": 4000},
        {"prediction_type": "sample", "beta_schedule": "squaredcos_cap_v2", "num_train_timesteps": 200},
    ],
)
def test_a_wrapped_model_draws_as_its_own_pipeline_does(tmp_path, schedule):
    assert_draws_as_diffusers(publish(tmp_path / "theirs", **schedule), GREY, 4, tmp_path)


@pytest.mark.system
def test_so_does_the_real_cifar_model_and_its_revision_is_kept(tmp_path):
    model = assert_draws_as_diffusers("google/ddpm-cifar10-32", ImageShape(channels=3, size=32), 10, tmp_path)
    assert len(model.settings.base.revision) == 40


@pytest.mark.parametrize("form", [{"widths": (8,)}, {"widths": (8, 16), "class_channels": 3}])
def test_an_export_comes_back_with_its_classes(tmp_path, form):
    model = tiny_model(Model(**form, max_classes=4))
    for weights in model.parameters():
        weights.data.add_(0.1 * torch.randn_like(weights))
    save_denoiser(tmp_path / "model", model)
    export_model(tmp_path / "model", tmp_path / "export")
    back = pretrained_denoiser(Model(pretrained=str(tmp_path / "export"), max_classes=9), GREY)
    torch.testing.assert_close(*(sample(each, [0, 1], [0, 1], Sampler()) for each in (back, model)), atol=2e-3, rtol=0)


def test_an_exports_class_maps_are_stretched_to_another_size(tmp_path, caplog):
    model = new_denoiser(Model(widths=(8,), max_classes=4), ImageShape.of(1, 28, 20))
    model.classes = {0: "zero"}
    # Each map rises evenly from left to right.
    model.class_maps.weight.data[0] = ((torch.arange(10) + 0.5) / 10).repeat(4 * 14)
    save_denoiser(tmp_path / "model", model)
    export_model(tmp_path / "model", tmp_path / "export")
    back = pretrained_denoiser(Model(pretrained=str(tmp_path / "export")), ImageShape.of(1, 32, 32))
    maps = back.class_maps.weight[0].view(4, 16, 16)
    torch.testing.assert_close(maps[..., 1:-1], ((torch.arange(1, 15) + 0.5) / 16).expand(4, 16, -1))
    assert "trained at 20 x 28 pixels" in caplog.text


@pytest.mark.parametrize("form", [{}, {"widths": (8, 8, 8), "class_channels": 2}])
def test_the_config_that_an_export_is_refused_with_works(in_tmp, form):
    save_denoiser(in_tmp / "model", tiny_model(Model(**form), channels=3))
    export_model(in_tmp / "model", in_tmp / "my: export")
    with pytest.raises(DiffreplayError, match="by this config") as refusal:
        api.load("my: export")
    study = load_study(yaml.safe_load(str(refusal.value).partition("by this config: ")[2]))
    assert pretrained_denoiser(study.model, study.data.shape).shape.channels == 3


def test_an_export_that_cannot_be_a_pretrained_model_is_not_offered_as_one(in_tmp):
    save_denoiser(in_tmp / "model", tiny_model(Model(transformer={"width": 32, "layers": 1})))
    export_model(in_tmp / "model", in_tmp / "export")
    with pytest.raises(DiffreplayError, match=r"Nor can .* its network is a DiTTransformer2DModel"):
        api.load("export")


def test_a_variant_in_shards_is_the_same_network(tmp_path):
    pipeline = DDPMPipeline.from_pretrained(publish(tmp_path / "whole"), dtype=torch.float16)
    pipeline.save_pretrained(tmp_path / "shards", variant="fp16", max_shard_size="8KB")
    assert len(list(tmp_path.glob("shards/unet/*.safetensors"))) > 1
    weights = pretrained_denoiser(Model(pretrained=str(tmp_path / "shards")), GREY).unet.state_dict()
    assert all(weights[name].equal(each.float()) for name, each in pipeline.unet.state_dict().items())


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("unet/config.json", {"_class_name": "UNet2DConditionModel"}, "it is a UNet2DConditionModel, not"),
        (
            "model_index.json",
            {"_class_name": "LDMPipeline", "vqvae": ["diffusers", "VQModel"]},
            "LDMPipeline, with vqvae",
        ),
        ("scheduler/scheduler_config.json", {"_class_name": "KarrasVe", "beta_schedule": None}, "KarrasVe is not"),
        ("unet/config.json", {"layers_per_block": 2}, "Cannot use"),
        ("unet/diffusion_pytorch_model.safetensors", None, "pickle"),
        ("scheduler/scheduler_config.json", None, "no scheduler_config.json"),
    ],
)
def test_another_kind_of_model_is_refused_by_name(tmp_path, file, change, message):
    name = publish(tmp_path)
    path = tmp_path / file
    if change:
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    else:
        path.rename(path.with_suffix(".bin"))
    with pytest.raises(DiffreplayError, match=message):
        pretrained_denoiser(Model(pretrained=name), GREY)


def test_other_images_are_refused_and_a_learned_variance_is_left_aside(tmp_path):
    settings = Model(pretrained=publish(tmp_path, {"out_channels": 2}))
    assert sample(pretrained_denoiser(settings, GREY), [0], [0], Sampler()).shape == (1, 1, 28, 28)
    with pytest.raises(DiffreplayError, match=r"data\.channels is 3"):
        pretrained_denoiser(settings, ImageShape(channels=3))


@torch.no_grad()
def test_finishing_is_the_last_three_steps_of_the_published_model(tmp_path):
    name = publish(tmp_path / "theirs")
    pipeline = DDIMPipeline.from_pretrained(name)
    rough = torch.rand(1, 1, 28, 28)
    scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, timestep_spacing="trailing")
    scheduler.set_timesteps(25)
    random = torch.Generator().manual_seed(5)
    timesteps = scheduler.timesteps[-3:]
    state = scheduler.add_noise(rough, torch.randn(rough.shape, generator=random), timesteps[:1])
    for timestep in timesteps:
        state = scheduler.step(pipeline.unet(state, timestep).sample, timestep, state, 1.0, True, random).prev_sample
    finisher = pretrained_denoiser(Model(pretrained=name), GREY)
    torch.testing.assert_close(sample(finisher, [0], [5], FINISHING, rough), state, atol=1e-4, rtol=0)
    save_denoiser(tmp_path / "model", tiny_model())
    plain, finished = (api.load(tmp_path / "model").sample(1, finish=each).pixels for each in (None, name))
    assert 0.7 < np.corrcoef(plain.ravel(), finished.ravel())[0, 1] < 0.999


def test_every_kind_of_strategy_goes_on_from_it(tmp_path):
    strategies = ["adapters", "separate_models", "c_lora", "distilled_lora", "cl_rl", "joint"]
    project = Project(
        tmp_path,
        strategies=strategies,
        custom_strategies={"distilled_lora": {"base": "faithful_replay", "adapter": "merged"}},
        model={"pretrained": publish(tmp_path / "theirs"), "max_classes": 2},
        data={"class_order": [0, 1], "classes_per_task": 1},
        train={"steps": 3, "batch_size": 4},
        ddpo={"epochs": 1},
        joint={"every_task": False},
        execution={"preview_every_seconds": 1e-9},
    )
    assert "will undo the pretrained weights" in project.run()
    kept = project.metrics().query("metric == 'memory_bytes' and after_task == 2").set_index("strategy")["value"]
    # An adapter's file also has its classes' rows.
    assert kept["adapters"] == pytest.approx(2 * kept["c_lora"], rel=0.01) and kept["c_lora"] > 0
    assert kept["separate_models"] == pytest.approx(
        2 * project.result("shared/base.safetensors").stat().st_size, rel=0.4
    )
    first, second = (api.load(project.result(f"adapters/seed0/task{k}")).sample(2, classes=["0"]) for k in (1, 2))
    np.testing.assert_array_equal(first.pixels, second.pixels)
    assert project.result("logs/c_lora/seed0/task2/trained.png").exists()
    assert list(json.loads(project.result("provenance.json").read_text())["pretrained"]) == [str(tmp_path / "theirs")]
    publish(tmp_path / "theirs", beta_end=0.03)
    assert project.planned()["shared/base"] == "fetch_model"


def test_lessons_with_adapters_stand_alone(in_tmp):
    config = {"model": {"pretrained": publish(in_tmp / "theirs")}, "train": {"steps": 3}, "sampler": {"steps": 2}}
    for digit in (0, 1):
        write_class(in_tmp / f"month{digit}/{digit}", digit, 12)
    api.learn("month0", "first", strategy="adapters", config=config)
    (in_tmp / "theirs").rename("gone")
    lesson = api.learn("month1", "second", start="first", config={"train": {"steps": 3}})
    before = api.load("first").sample(2).pixels
    (in_tmp / "first").rename("gone too")
    np.testing.assert_array_equal(api.load("second").sample(2, classes=["0"]).pixels, before)
    assert lesson.slipped == []


@pytest.mark.parametrize(("name", "message"), [("tinny", "neither a folder nor"), ("lesson", "--from or start_from")])
def test_a_wrong_name_is_refused_by_the_plan(in_tmp, name, message):
    (in_tmp / "lesson").mkdir()
    (in_tmp / "lesson/lesson.json").touch()
    with pytest.raises(DiffreplayError, match=message):
        plan_of({"model": {"pretrained": name}})
