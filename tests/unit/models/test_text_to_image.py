"""A LoRA on a text-to-image pipeline does what diffusers and peft do by themselves."""

import copy
import itertools
import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from diffusers import DDPMScheduler, UNet2DConditionModel
from peft import LoraConfig
from peft.utils import get_peft_model_state_dict
from pretend_hub import COMMIT, hub_with
from safetensors.torch import save_file
from tiny_pipelines import FAMILIES, SIDE, stock_pipeline, write_pipeline
from torch.nn import functional
from toys import train_task

from benchmarks.random_pipelines import XL_UNET
from diffreplay import api
from diffreplay.config.data import ImageShape
from diffreplay.config.network import Model
from diffreplay.config.sampler import Sampler
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.image_set import ImageSet
from diffreplay.data.text_to_image import text_to_image_pipeline
from diffreplay.export.model import export_model
from diffreplay.models.autoencoder import AutoencoderSettings, fetch_autoencoder
from diffreplay.models.codec import codec_of
from diffreplay.models.hardware import Hardware
from diffreplay.models.learner import TrainingStep, labels_and_seeds
from diffreplay.models.lora import attach_adapter, detach_adapter
from diffreplay.models.text_to_image.base import Embedding
from diffreplay.models.text_to_image.skeleton import published_weights
from diffreplay.models.text_to_image.start import text_to_image_denoiser
from diffreplay.storage.header import Adapter
from diffreplay.storage.sampler_note import note_sampler
from diffreplay.training.checkpoints import save_denoiser
from diffreplay.training.resume import Resumable
from diffreplay.training.tasks import TaskSettings

SHAPE = ImageShape(channels=3, size=SIDE)
SAMPLER = Sampler(steps=3, guidance=4, eta=0, order=1)
ATTENTION = ["to_q", "to_k", "to_v", "to_out.0"]
PROMPT = "a red hat"


@pytest.fixture(scope="module", params=itertools.product(FAMILIES, ["epsilon", "v_prediction"]), ids="-".join)
def base(request, tmp_path_factory):
    return write_pipeline(tmp_path_factory.mktemp("base"), *request.param)


@pytest.fixture(scope="module")
def one_base(tmp_path_factory):
    return write_pipeline(tmp_path_factory.mktemp("base"))


def new_model(base, folder, **settings):
    fetch_autoencoder(folder / "autoencoder", AutoencoderSettings(autoencoder=base, of_a_pipeline=True, shape=SHAPE))
    model = text_to_image_denoiser(text_to_image_pipeline(base), Model(pretrained=base, **settings), SHAPE)
    model.codec = codec_of(folder / "autoencoder", SHAPE, Hardware())
    model.take_on({0: "hat"}, {"hat": PROMPT})
    return model


def with_random_lora(network):
    torch.manual_seed(1)
    for name, weights in network.named_parameters():
        if "lora_B" in name:
            weights.data.normal_(std=0.2)
    return network


def saved(model, folder):
    save_denoiser(folder / "model.safetensors", model)
    note_sampler(folder / "model.safetensors", SAMPLER)
    return folder / "model.safetensors"


def ours(checkpoint, **options):
    return api.load(checkpoint, device="cpu", precision="fp32").sample(2, **options).pixels.astype(float)


def theirs(pipeline, prompt=PROMPT, eta=0.0):
    _, seeds = labels_and_seeds({0: 2}, 0, SHAPE)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    settings = {"num_inference_steps": SAMPLER.steps, "guidance_scale": SAMPLER.guidance, "eta": eta}
    return 255 * pipeline([prompt] * 2, generator=generators, output_type="pt", **settings).images.detach().numpy()


def distance(one, other):
    return np.abs(one - other).max()


def test_before_training_it_draws_what_the_stock_pipeline_does(base, tmp_path):
    checkpoint = saved(new_model(base, tmp_path), tmp_path)
    stock = stock_pipeline(base)
    assert distance(ours(checkpoint), theirs(stock)) < 1
    assert distance(ours(checkpoint, eta=1, prompt="a hat at sea"), theirs(stock, "a hat at sea", eta=1.0)) < 1
    assert distance(ours(checkpoint), theirs(stock, "a hat at sea")) > 2


@pytest.mark.parametrize("checkpointing", [False, True])
def test_a_step_has_the_loss_and_the_gradients_of_a_plain_one(base, checkpointing, tmp_path):
    model = with_random_lora(new_model(base, tmp_path))
    stock = stock_pipeline(base)
    stock.unet.requires_grad_(False)
    stock.unet.add_adapter(LoraConfig(r=4, lora_alpha=4, target_modules=ATTENTION), "own")
    assert not stock.unet.load_state_dict(model.unet.state_dict(), strict=False).unexpected_keys
    pictures = torch.rand(2, *SHAPE.dimensions) * 2 - 1
    timesteps = torch.tensor([30, 800])
    noise = torch.randn(2, *model.shape.dimensions)

    step = TrainingStep(model, None, model.codec.encode(pictures), torch.tensor([0, 0]), torch.zeros(2, dtype=bool))
    step.timesteps = timesteps
    step.weights = torch.ones(2)
    step.noisy, step.target = model.add_noise(step.images, timesteps, noise)
    with mock.patch("diffreplay.models.text_to_image.denoiser.needs_checkpointing", return_value=checkpointing):
        loss = model.train().loss(step)
    model.backward(loss)
    assert model.unet.is_gradient_checkpointing == checkpointing

    scheduler = DDPMScheduler.from_config(stock.scheduler.config)
    with torch.no_grad():
        latents = stock.vae.encode(pictures).latent_dist.mode() * stock.vae.config.scaling_factor
        text, _, *pooled = stock.encode_prompt(
            [PROMPT] * 2, device="cpu", num_images_per_prompt=1, do_classifier_free_guidance=False
        )
    sizes = torch.tensor([[SIDE, SIDE, 0, 0, SIDE, SIDE]] * 2)
    conditions = {"text_embeds": pooled[0], "time_ids": sizes} if pooled else None
    noisy = scheduler.add_noise(latents, noise, timesteps)
    predicts_noise = scheduler.config.prediction_type == "epsilon"
    target = noise if predicts_noise else scheduler.get_velocity(latents, noise, timesteps)
    expected = functional.mse_loss(stock.unet(noisy, timesteps, text, added_cond_kwargs=conditions).sample, target)
    expected.backward()

    torch.testing.assert_close(loss, expected)
    gradients = {name: weights.grad for name, weights in stock.unet.named_parameters() if weights.requires_grad}
    torch.testing.assert_close({name: weights.grad for name, weights in model.unet.named_parameters()}, gradients)


@pytest.mark.parametrize("file", ["pytorch_lora_weights.safetensors", "kohya.safetensors"])
def test_the_stock_pipeline_draws_the_same_with_an_exported_lora(base, file, tmp_path):
    checkpoint = saved(with_random_lora(new_model(base, tmp_path)), tmp_path)
    export_model(checkpoint, tmp_path / "export")
    stock = stock_pipeline(base)
    assert distance(ours(checkpoint), theirs(stock)) > 2
    stock.load_lora_weights(tmp_path / "export", weight_name=file)
    assert distance(ours(checkpoint), theirs(stock)) < 1


def test_a_step_runs_on_the_real_configuration_of_xl(tmp_path):
    base = write_pipeline(tmp_path / "base", "xl")
    with torch.device("meta"):
        stock = UNet2DConditionModel(**XL_UNET)
    stock.save_config(tmp_path / "base/unet")
    model = text_to_image_denoiser(
        text_to_image_pipeline(base), Model(pretrained=base), ImageShape(channels=3, size=512)
    )
    model.take_on({0: "hat"}, {})
    # The published U-Net has this many weights.
    assert sum(weights.numel() for weights in published_weights(model.unet)) == 2_567_463_684

    meta = torch.device("meta")
    text = Embedding(torch.empty(2, 77, 2048), torch.empty(2, 1280))
    model._encoder = lambda *_: text
    noisy = torch.empty(1, 4, 128, 128, device=meta)
    with (
        mock.patch("diffreplay.models.text_to_image.denoiser.unet_weights", return_value=stock.state_dict()),
        mock.patch("diffreplay.models.text_to_image.denoiser.needs_checkpointing", return_value=False),
        # The meta device has no autocast, not even one that is switched off.
        mock.patch("torch.autocast"),
    ):
        model.to_device(Hardware(meta))
        answer = model.train()(noisy, torch.tensor([500], device=meta), torch.tensor([0], device=meta))
    model.backward(answer.square().mean())

    assert answer.shape == noisy.shape
    stock.requires_grad_(False).add_adapter(LoraConfig(r=4, target_modules=ATTENTION), "own")
    expected = {name: weights.shape for name, weights in stock.named_parameters() if weights.requires_grad}
    assert {name: weights.grad.shape for name, weights in model.unet.named_parameters()} == expected


def somebodys_lora(base, folder):
    """Write a LoRA with an alpha, on more layers than ours and on the text encoder, and return what it draws."""
    stock = stock_pipeline(base)
    stock.unet.add_adapter(LoraConfig(r=2, lora_alpha=6, target_modules=["to_k", "proj_in", "conv1"]))
    stock.text_encoder.add_adapter(LoraConfig(r=3, lora_alpha=3, target_modules=["q_proj", "out_proj", "fc1"]))
    layers = {}
    for name in ("unet", "text_encoder"):
        network = with_random_lora(getattr(stock, name))
        layers[f"{name}_lora_layers"] = get_peft_model_state_dict(network)
        layers[f"{name}_lora_adapter_metadata"] = network.peft_config["default"].to_dict()
    stock.save_lora_weights(folder, **layers)
    return folder / "pytorch_lora_weights.safetensors", theirs(stock)


@pytest.mark.parametrize("family", ["1.x", "xl"])
def test_somebodys_lora_is_taken_over_whole_and_given_back_in_both_spellings(family, tmp_path):
    base = write_pipeline(tmp_path / "base", family)
    file, expected = somebodys_lora(base, tmp_path / "theirs")
    checkpoint = saved(new_model(base, tmp_path, lora=str(file)), tmp_path)
    assert distance(ours(checkpoint), expected) < 1
    assert "theirs" not in str(checkpoint.read_bytes())

    export_model(checkpoint, tmp_path / "export")
    for exported in sorted((tmp_path / "export").glob("*.safetensors")):
        stock = stock_pipeline(base)
        stock.load_lora_weights(tmp_path / "export", weight_name=exported.name)
        assert distance(theirs(stock), expected) < 0.1
        again = saved(new_model(base, tmp_path, lora=str(exported)), tmp_path)
        assert distance(ours(again), expected) < 1


@pytest.mark.parametrize(
    "tensors",
    [
        {"lora_unet_mid_block.hada_w1_a": torch.ones(2, 2)},
        {
            "transformer.blocks.0.lora_A.weight": torch.ones(2, 8),
            "transformer.blocks.0.lora_B.weight": torch.ones(8, 2),
        },
        {"model.diffusion_model.out.weight": torch.ones(2)},
    ],
)
def test_a_file_that_is_no_lora_for_this_pipeline_is_refused(one_base, tensors, tmp_path):
    save_file(tensors, tmp_path / "other.safetensors")
    with pytest.raises(DiffreplayError, match="is no LoRA for"):
        new_model(one_base, tmp_path, lora=str(tmp_path / "other.safetensors"))


def answer(model):
    torch.manual_seed(0)
    return model(torch.randn(2, *model.shape.dimensions), torch.tensor([100, 700]), torch.tensor([0, model.no_class]))


def test_copies_of_a_model_share_the_base_and_nothing_else(one_base, tmp_path):
    model = with_random_lora(new_model(one_base, tmp_path))
    before = answer(model)
    twin = copy.deepcopy(model)
    for weights in model.parameters():
        weights.data.zero_()
    assert answer(twin).equal(before) and not answer(model).equal(before)
    addresses = [[weights.data_ptr() for weights in published_weights(each.unet)] for each in (model, twin)]
    assert addresses[0] == addresses[1] and all(addresses[0])
    assert all("lora_" in name for name in model.state_dict())


def test_a_stacked_adapter_is_merged_without_loss(one_base, tmp_path):
    model = new_model(one_base, tmp_path)
    for _ in range(2):
        attach_adapter(model, Adapter(rank=3))
        for weights in model.parameters():
            if weights.requires_grad:
                weights.data.normal_(std=0.2)
        stacked = answer(model)
        detach_adapter(model, merge=True)
        torch.testing.assert_close(answer(model), stacked)
    assert set(model.pipeline.ranks.values()) == {6}
    torch.testing.assert_close(answer(api.load(saved(model, tmp_path), precision="fp32", device="cpu").module), stacked)


@pytest.mark.parametrize("half", [Hardware(bf16=True), Hardware(fp16=True)], ids=["bf16", "fp16"])
def test_in_half_precision_the_lora_stays_in_fp32_and_its_small_gradients_survive(one_base, half, tmp_path):
    model = with_random_lora(new_model(one_base, tmp_path))
    gradients = []
    for hardware in (Hardware(), half):
        model.to_device(hardware).zero_grad()
        model.backward(1e-5 * answer(model).square().mean())
        gradients.append(torch.cat([weights.grad.flatten() for weights in model.parameters()]))
    assert {weights.dtype for weights in published_weights(model.unet)} == {half.base_dtype}
    assert gradients[1].dtype == torch.float32
    assert (gradients[0] - gradients[1]).norm() < 0.1 * gradients[0].norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("family", ["1.x", "xl"])
@pytest.mark.parametrize("precision", [{}, {"bf16": True}, {"fp16": True}], ids=["fp32", "bf16", "fp16"])
def test_cuda_graphs_train_as_plain_calls_do(family, precision, tmp_path):
    start = new_model(write_pipeline(tmp_path / "base", family), tmp_path)
    latents = ImageSet(torch.randn(8, *start.shape.dimensions).half().numpy(), np.zeros(8, np.int64), {0: "hat"})
    settings = TaskSettings(train=Train(steps=25, batch_size=4, optimizer="adamw", learning_rate=1e-3))
    norms = []
    for compile in ("never", "always"):
        hardware = Hardware(torch.device("cuda"), compile=compile, **precision)
        model, history = train_task(latents, None, copy.deepcopy(start), settings, hardware, Resumable())
        assert (model._recorded is None) == (compile == "never")
        norms.append(history.table()["gradient_norm"].to_pylist())
    assert norms[1] == pytest.approx(norms[0], rel=0.05)


def test_from_the_hub_only_what_is_needed_is_fetched_and_its_commit_is_kept(one_base, tmp_path, monkeypatch):
    served = Path(shutil.copytree(one_base, tmp_path / "served"))
    (served / "safety_checker").mkdir()
    for unwanted in ("safety_checker/model.safetensors", "unet/diffusion_pytorch_model.bin", "whole.safetensors"):
        (served / unwanted).write_bytes(b"large")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    with hub_with(served):
        files = text_to_image_pipeline("someone/tiny")
        assert not list(files.folder.rglob("*.safetensors"))
        model = new_model("someone/tiny", tmp_path)
    assert [path.parent.name for path in sorted(files.folder.rglob("*.safetensors"))] == ["text_encoder", "unet", "vae"]
    assert not list(files.folder.rglob("*.bin")) and model.pipeline.location == f"someone/tiny@{COMMIT}"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert distance(ours(saved(model, tmp_path)), theirs(stock_pipeline(one_base))) < 1


def test_a_base_that_has_changed_or_gone_is_named(one_base, tmp_path):
    base = shutil.copytree(one_base, tmp_path / "base")
    checkpoint = saved(new_model(str(base), tmp_path), tmp_path)
    write_pipeline(base, "2.x")
    with pytest.raises(DiffreplayError, match="has changed since"):
        ours(checkpoint)
    shutil.rmtree(base)
    with pytest.raises(DiffreplayError, match="which is not there"):
        ours(checkpoint)


def test_pickled_weights_and_an_inpainting_model_are_refused_by_name(one_base, tmp_path):
    base = shutil.copytree(one_base, tmp_path / "base")
    weights = base / "text_encoder/model.safetensors"
    weights.rename(weights.with_name("pytorch_model.bin"))
    with pytest.raises(DiffreplayError, match=r"pytorch_model\.bin\. Such a file is a pickle"):
        new_model(str(base), tmp_path)
    config = base / "unet/config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"in_channels": 9}))
    with pytest.raises(DiffreplayError, match="inpainting"):
        new_model(str(base), tmp_path)
