"""Learning in the latents of an autoencoder."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, DiffusionPipeline
from project import Project
from teaching import QUICK, command
from toys import autoencoder_weights, encoder_weights, write_photographs

from diffreplay import api
from diffreplay.cli.scrub import remove_real_images
from diffreplay.config.base import merged
from diffreplay.config.compute import Compute
from diffreplay.config.data import ImageShape
from diffreplay.config.network import Model
from diffreplay.config.sampler import Sampler
from diffreplay.data.downloads import folder_and_revision
from diffreplay.data.image_files import read_images
from diffreplay.export.model import export_model
from diffreplay.models.autoencoder import AutoencoderSettings, fetch_autoencoder
from diffreplay.models.codec import Autoencoder
from diffreplay.models.hardware import select_hardware
from diffreplay.models.networks import new_denoiser
from diffreplay.models.sampling import sample
from diffreplay.storage.checkpoints import describe_checkpoint

COLOURS = {"blue": (0, 0, 200), "green": (0, 200, 0), "red": (200, 0, 0)}
SHAPE = ImageShape.of(3, 48, 32)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return autoencoder_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def study(weights, tmp_path_factory):
    home = tmp_path_factory.mktemp("study")
    (home / "own.py").write_text(
        "def sharp(images, labels, context):\n"
        "    assert images.shape[1:] == (3, 48, 32)\n    return images.std((1, 2, 3))"
    )
    custom = {
        "own": {"base": "adapters", "refiner": "backprop", "reward": "own.py:sharp"},
        "filtered": {"base": "faithful_replay", "selection": "filter", "refinement": "teacher"},
        "in_pixels": {"settings": {"model": {"autoencoder": None}}},
    }
    project = Project(
        home,
        strategies=["experience_replay", "matched_replay", *custom],
        custom_strategies=custom,
        data={"source": "folder", "path": "pictures", "image_size": "32x48", "classes_per_task": 2},
        model={"autoencoder": weights},
        train={"steps": 4, "label_dropout": 0.1, "flip": True},
        sampler={"steps": 2, "guidance": 1.5},
        encoder={"weights": encoder_weights(home / "encoder")},
        backprop={"steps": 1, "batch_size": 6},
        ddpo={"epochs": 1, "batches_per_epoch": 1},
    )
    write_photographs(home / "pictures", COLOURS, 50)
    project.run()
    return project


def test_latents_are_those_of_diffusers_in_half_precision_on_any_number_of_threads(study, weights):
    pictures, latents = (
        read_images(study.result(f"shared/data/task1/{name}.parquet")) for name in ("train", "latents")
    )
    codec = Autoencoder(study.result("shared/autoencoder.safetensors"), SHAPE)
    with torch.no_grad():
        theirs = AutoencoderKL.from_pretrained(weights).encode(torch.from_numpy(pictures.pixels) / 127.5 - 1)
    expected = ((theirs.latent_dist.mean - codec.fitted["mean"]) / codec.fitted["std"]).clamp(-4, 4)
    # The network's weights are kept in half precision too.
    np.testing.assert_allclose(codec.encoded(pictures).pixels, expected, atol=0.02)
    assert latents.pixels.dtype == np.float16
    # The study took bf16 if the processor has it, whose rounding moves a random network's latents a little.
    codec.hardware = select_hardware(Compute(device="cpu"))
    with mock.patch("torch.get_num_threads", return_value=3):
        assert (codec.encoded(pictures).pixels == latents.pixels).all()
    torch.set_num_threads(1)


def test_pictures_are_encoded_once_and_replay_stays_in_latents(study):
    assert len(list(study.result("").glob("*/data/*/latents.parquet"))) == 2
    for strategy in ("experience_replay", "matched_replay", "filtered"):
        assert read_images(study.result(f"{strategy}/seed0/task1/replay.parquet")).pixels.shape[1:] == (4, 12, 8)
        assert read_images(study.result(f"{strategy}/seed0/task2/samples.parquet")).shape == SHAPE
    assert api.load(study.result("in_pixels/seed0/task2")).module.shape == SHAPE
    assert list(json.loads(study.result("provenance.json").read_text())["pretrained"]) == [
        study.config["model"]["autoencoder"]
    ]
    assert "encode_images" not in study.planned(train={"steps": 3}, seeds=[0, 1]).values()


def test_the_objective_is_the_usual_one_for_latents_of_unit_variance():
    """Given the exact denoiser of a Gaussian with a standard deviation of 0.8, the sampler draws that Gaussian."""
    model = new_denoiser(Model(autoencoder="any", widths=(8,)), ImageShape.of(4, 8, 8))

    def exact(noisy, timesteps, labels):
        time = (timesteps.view(-1, 1, 1, 1) + 1) / 1001
        on_the_line = noisy * ((1 - time) ** 2 + time**2).sqrt()
        return on_the_line * (time - 0.64 * (1 - time)) / (0.64 * (1 - time) ** 2 + time**2)

    model.predict = exact
    model.codec.limit = 4
    drawn = sample(model, [0] * 20, range(20), Sampler(steps=40, eta=0))
    assert drawn.std() == pytest.approx(0.8, rel=0.03)


@pytest.mark.parametrize("strategy", ["matched_replay", "own"])
def test_an_export_draws_the_same_pictures_by_the_studys_sampler(study, strategy, tmp_path):
    checkpoint = study.result(f"{strategy}/seed0/task2/model.safetensors")
    model = api.load(checkpoint)
    ours = model.sample(2).pixels
    assert (ours == model.sample(2, steps=2, guidance=1.5).pixels).all()
    assert (ours != model.sample(2, guidance=1).pixels).any()
    export_model(checkpoint, tmp_path / "first")
    assert not any(str(tmp_path.parent).encode() in file.read_bytes() for file in tmp_path.rglob("*.*"))
    DiffusionPipeline.from_pretrained(tmp_path / "first", trust_remote_code=True).save_pretrained(tmp_path / "again")
    pipeline = DiffusionPipeline.from_pretrained(tmp_path / "again", trust_remote_code=True)
    assert np.abs(255 * pipeline(per_class=2, seed=0, output_type="pt").images.numpy() - ours).mean() < 0.1
    assert pipeline("red", output_type="latent").images.shape == (1, 4, 12, 8)


def test_scrubbing_deletes_the_latents_of_real_pictures(study, tmp_path):
    run = tmp_path / "results/smoke"
    shutil.copytree(study.result(""), run)
    remove_real_images(run)
    assert not [*run.rglob("latents.parquet"), *run.glob("experience_replay/*/*/replay*.parquet")]


def test_a_model_folder_stands_alone_and_keeps_no_latents(weights, in_tmp):
    shutil.copytree(weights, "weights")
    config = merged(QUICK, {"judge": {"network": "small"}, "train": {"steps": 4}, "replay": {"generated_per_class": 4}})
    config |= {"encoder": {"weights": encoder_weights(in_tmp / "encoder")}, "backprop": {"steps": 1, "batch_size": 4}}
    first = write_photographs(in_tmp / "first", {"red": COLOURS["red"]}, 12)
    api.learn(
        first,
        "one",
        size="32x48",
        strategy="matched_replay",
        config=merged(config, {"model": {"autoencoder": "weights"}}),
    )
    shutil.rmtree("weights")
    second = write_photographs(in_tmp / "second", {"blue": COLOURS["blue"]}, 12)
    api.learn(second, "two", start="one", config=config)
    shutil.rmtree("one")
    api.forget(api.rename("two", "red", "pink", "three").folder, ["blue"], "four", steps=2)
    assert api.load("four").sample(1, classes=["pink"]).shape == SHAPE
    assert [path.name for path in in_tmp.glob("two*/**/*.parquet")] == ["scores.parquet"]
    assert "32 \u00d7 48 pixels. diffreplay taught its last lesson by matched" in (in_tmp / "four/README.md").read_text(
        "utf-8"
    ).replace("\\", "")


@pytest.mark.usefixtures("without_a_network")
def test_what_cannot_work_is_refused_before_anything_is_made(weights, in_tmp):
    write_photographs(in_tmp / "pictures", COLOURS, 5, size=(96, 128))
    (in_tmp / "own.yaml").write_text("judge: {network: small}")
    assert "set model.autoencoder to a folder that holds" in command("learn pictures --out model --configfile own.yaml")
    (in_tmp / "own.yaml").write_text(f"model: {{autoencoder: {weights}}}\njudge: {{network: small}}")
    assert "multiples of 4. Take 96x124" in command("learn pictures --out model --size 97x123 --configfile own.yaml")
    assert "multiples of 8. Take 96x128" in command("check --lesson pictures --size 98x130")
    assert not list(in_tmp.glob("model*"))


@pytest.mark.system
def test_the_published_autoencoder_gives_a_photograph_back(tmp_path):
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    try:
        settings = AutoencoderSettings()
        folder, _ = folder_and_revision(settings.autoencoder, Path)
    except OSError as error:
        pytest.skip(f"The autoencoder cannot be downloaded: {error}")
    fetch_autoencoder(tmp_path / "file", settings)
    codec = Autoencoder(tmp_path / "file", settings.shape)
    picture = Image.open(get_sample_data("grace_hopper.jpg"))
    pixels = torch.from_numpy(np.array(picture.resize((96, 128)))).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.no_grad():
        latents = codec.encode(pixels)
        assert (latents.abs() > 4).float().mean() < 0.005 and 0.6 < latents.std() < 1.6
        theirs = AutoencoderKL.from_pretrained(folder)(pixels).sample
        assert (codec.decode(latents) - theirs.clamp(-1, 1)).abs().max() < 0.05
        assert (codec.sketch(latents) - torch.nn.functional.avg_pool2d(pixels, 2)).std() < 0.6 * pixels.std()
    assert len(describe_checkpoint(tmp_path / "file", None)["revision"]) == 40
