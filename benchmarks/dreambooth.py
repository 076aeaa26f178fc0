"""Time a lesson's training on Stable Diffusion beside the loop of diffusers' DreamBooth-LoRA script.

Both have rank 4, the same batch, the same precision, and no gradient checkpointing unless diffreplay needs it. The
script encodes its pictures and its prompt in every step, and a lesson encodes them once. The ratio is that of a lesson
of 500 steps on 20 pictures, from the seconds of a step and of an encoding.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import DDPMScheduler, DiffusionPipeline
from diffusers.training_utils import cast_training_params
from peft import LoraConfig
from torch.nn import functional

from benchmarks.random_pipelines import write_full_size
from diffreplay.config.compute import Compute
from diffreplay.config.data import ImageShape
from diffreplay.config.network import Model
from diffreplay.config.train import Train
from diffreplay.data.image_set import ImageSet
from diffreplay.data.text_to_image import required_pipeline
from diffreplay.lessons.recipes import preset_of
from diffreplay.models.autoencoder import AutoencoderSettings, fetch_autoencoder
from diffreplay.models.codec import codec_of
from diffreplay.models.hardware import Hardware, claim_process, select_hardware
from diffreplay.models.text_to_image.start import text_to_image_denoiser
from diffreplay.training.resume import History, Resumable
from diffreplay.training.tasks import TaskSettings, TaskTraining

LESSON_STEPS = 500
LESSON_PICTURES = 20
PROMPT = "a photo of thing"


class StepClock(Resumable):
    """Times each step of a loop."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def steps(self, history: History, /, *_: Any, **__: Any) -> Iterator[int]:
        yield from self.timed(history.total)

    def timed(self, count: int) -> Iterator[int]:
        for step in range(count):
            started = _now()
            yield step
            self.seconds.append(_now() - started)

    @property
    def seconds_per_step(self) -> float:
        # The first step also loads weights and chooses kernels.
        return statistics.median(self.seconds[1:])


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def plain_step(base: str, pictures: ImageSet, hardware: Hardware) -> Callable[[], None]:
    """Set training up as the script does with mixed precision, and return one step of its loop."""
    device = hardware.device
    dtype = hardware.base_dtype
    pipeline = DiffusionPipeline.from_pretrained(base, dtype=dtype, safety_checker=None).to(device)
    for network in (pipeline.unet, pipeline.vae, pipeline.text_encoder):
        network.requires_grad_(False)
    layers = ["to_k", "to_q", "to_v", "to_out.0"]
    pipeline.unet.add_adapter(LoraConfig(r=4, lora_alpha=4, init_lora_weights="gaussian", target_modules=layers))
    trained = [weights for weights in pipeline.unet.parameters() if weights.requires_grad]
    # The script keeps them in fp32 only beside fp16.
    if dtype == torch.float16:
        cast_training_params(pipeline.unet)
    optimizer = torch.optim.AdamW(trained, 5e-4, weight_decay=0.01)
    scheduler = DDPMScheduler.from_config(pipeline.scheduler.config)
    pixels = torch.from_numpy(pictures.pixels) / 127.5 - 1
    tokens = pipeline.tokenizer([PROMPT] * len(pixels), padding="max_length", return_tensors="pt").input_ids

    def step() -> None:
        latents = (
            pipeline.vae.encode(pixels.to(device, dtype)).latent_dist.sample() * pipeline.vae.config.scaling_factor
        )
        noise = torch.randn_like(latents)
        timesteps = torch.randint(1000, (len(latents),), device=device)
        text = pipeline.text_encoder(tokens.to(device))[0]
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            prediction = pipeline.unet(scheduler.add_noise(latents, noise, timesteps), timesteps, text).sample
        functional.mse_loss(prediction.float(), noise.float()).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_plain(base: str, pictures: ImageSet, steps: int, hardware: Hardware) -> float:
    step = plain_step(base, pictures, hardware)
    clock = StepClock()
    for _ in clock.timed(steps):
        step()
    return clock.seconds_per_step


def time_ours(base: str, pictures: ImageSet, steps: int, hardware: Hardware, folder: Path) -> dict[str, float]:
    shape = pictures.shape
    fetch_autoencoder(folder / "codec", AutoencoderSettings(autoencoder=base, of_a_pipeline=True, shape=shape))
    model = text_to_image_denoiser(required_pipeline(base), Model(pretrained=base), shape)
    codec = codec_of(folder / "codec", shape, hardware)
    codec.encoded(pictures.take(np.arange(1)))
    started = _now()
    latents = codec.encoded(pictures)
    encoding = (_now() - started) / len(pictures)

    model.codec = codec
    train = Train(**preset_of("text_to_image")["train"] | {"steps": steps, "batch_size": len(pictures)})
    clock = StepClock()
    TaskTraining(latents, None, model, TaskSettings(model=Model(pretrained=base), train=train), hardware).train(clock)
    return {"seconds a step": clock.seconds_per_step, "seconds to encode a picture": encoding}


def compare(base: str, side: int, batch_size: int, steps: int, compute: Compute) -> dict[str, Any]:
    pixels = np.random.default_rng(0).integers(256, size=(batch_size, *ImageShape.of(3, side, side).dimensions))
    pictures = ImageSet(pixels.astype(np.uint8), np.zeros(batch_size, np.int64), {0: "thing"})
    torch.set_num_threads(compute.threads)
    # The script goes first, while torch still has its default settings.
    plain = time_plain(base, pictures, steps, select_hardware(Compute()))
    hardware = claim_process(compute)
    with tempfile.TemporaryDirectory() as folder:
        ours = time_ours(base, pictures, steps, hardware, Path(folder))
    lesson = LESSON_STEPS * ours["seconds a step"] + LESSON_PICTURES * ours["seconds to encode a picture"]
    facts = hardware.describe() | {"pixels": side, "batch": batch_size, "compile": compute.compile}
    return facts | {"the script's seconds a step": plain, **ours, "ratio": LESSON_STEPS * plain / lesson}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base", default="results/random_sd15", help="random weights are written to a new folder")
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cuda-graphs", action="store_true", help="as with compute.compile: always")
    parser.add_argument("--out", type=Path, default=Path("results/dreambooth.json"))
    arguments = parser.parse_args()
    write_full_size(Path(arguments.base))
    compute = Compute(threads=arguments.threads, compile="always" if arguments.cuda_graphs else "auto")
    figures = compare(arguments.base, arguments.side, arguments.batch_size, arguments.steps, compute)
    arguments.out.write_text(json.dumps(figures, indent=2))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
