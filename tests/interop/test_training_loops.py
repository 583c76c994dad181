"""Keras, Lightning and Accelerate, used as their own manuals say."""

import json
import subprocess
import sys

import pytest
from support import numbered_samples, run_python, save

import tfreel


@pytest.fixture
def path(tmp_path):
    tfreel.pack(numbered_samples(64), tmp_path / "set", shards=2, shuffle=False)
    return tmp_path / "set"


KERAS = """
import json, os, sys, tempfile
os.environ["KERAS_BACKEND"] = sys.argv[1]
import keras, numpy as np, tfreel, tfreel.keras
data = tfreel.open(sys.argv[2])

def fit(extra=(), stop=None, **options):
    seen = []
    class Model(keras.Model):
        def call(self, images):
            return keras.ops.cast(images[:, 0, 0, :1], "float32")
    class Note(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == stop:
                raise InterruptedError
        def on_train_batch_end(self, batch, logs):
            seen.append(round(8 * (batch + 1) * logs["loss"]))  # the epoch's running sum
    model, dataset = Model(), tfreel.keras.Dataset(data, 8, shuffle=True, workers=2)
    model.scale = model.add_weight(shape=())
    model.build((8, 4, 4, 3))
    model.compile("sgd", lambda _, y: y + 0 * model.scale, jit_compile=False)
    try:
        model.fit(dataset, verbose=0, callbacks=[*extra, dataset.callback(), Note()], **options)
    except InterruptedError:
        pass
    return seen

backup = [keras.callbacks.BackupAndRestore(tempfile.mkdtemp())]
print(json.dumps([
    fit(epochs=2),
    fit(epochs=2, initial_epoch=1),
    fit(epochs=4, steps_per_epoch=4),
    fit(backup, 1, epochs=4, steps_per_epoch=4) + fit(backup, epochs=4, steps_per_epoch=4),
]))
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_gets_the_loaders_own_course(path, backend):
    loader = tfreel.Loader(tfreel.open(path), 8, shuffle=True)
    sums = [int(batch["image"][:, 0, 0, 0].sum()) for _ in range(2) for batch in loader]

    def running(length):
        return [sum(sums[step - step % length : step + 1]) for step in range(16)]

    found = json.loads(run_python(KERAS, backend, path).splitlines()[-1])
    assert found == [running(8), running(8)[8:], running(4), running(4)]


LIGHTNING = """
import json, sys, lightning, torch, tfreel, tfreel.torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), []
    def training_step(self, batch):
        self.seen += batch[0][:, 0, 0, 0].tolist()
        return self.weight * 1
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

model, loader = Model(), tfreel.torch.Loader(tfreel.stream(sys.argv[1]), 4, shuffle=True)
trainer = lightning.Trainer(
    accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, logger=False,
    enable_progress_bar=False, default_root_dir=sys.argv[1] + ".run",
)
trainer.fit(model, loader)
json.dump(model.seen, open(f"{sys.argv[1]}.{trainer.global_rank}", "w"))
trainer.strategy.barrier()
"""

ACCELERATE = """
import json, sys, torch, tfreel, tfreel.torch
from accelerate import Accelerator

def made(**options):
    data = tfreel.open(sys.argv[1])[:61]
    return tfreel.torch.Loader(data, 4, shuffle=True, device=accelerator.device, **options)

def numbers(images):
    return images[:, 0, 0, 0].long()

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0)
model, optimizer, loader = accelerator.prepare(model, optimizer, made())
accelerator.register_for_checkpointing(loader)
seen, syncs = [], []
for step, (images, _) in enumerate(loader):
    with accelerator.accumulate(model):
        accelerator.backward(model(numbers(images)[:, None].float()).sum())
        optimizer.step()
    seen.append(numbers(images).tolist())
    syncs.append(accelerator.sync_gradients)
    if step == 2:
        accelerator.save_state(sys.argv[1] + ".state")
accelerator.wait_for_everyone()
accelerator.load_state(sys.argv[1] + ".state")
assert [numbers(images).tolist() for images, _ in loader] == seen[3:]
assert syncs == [False, True] * 4
gathered = []
for images, valid in made(last="pad", fields=["image", "_valid"]):
    found, valid = accelerator.gather_for_metrics((numbers(images), valid))
    gathered += found[valid].tolist()
assert sorted(gathered) == list(range(61))
try:
    list(accelerator.skip_first_batches(loader, 3))
except tfreel.UsageError as error:
    assert "register_for_checkpointing" in str(error)
    json.dump(sum(seen, []), open(f"{sys.argv[1]}.{accelerator.process_index}", "w"))
accelerator.end_training()
"""


@pytest.fixture
def on_two_ranks(path, tmp_path, only_loopback, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def run(code, *launcher):
        command = [sys.executable, *launcher, save(tmp_path / "train.py", code), path]
        result = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert result.returncode == 0, result.stderr[-3000:]
        return [json.loads(path.with_suffix(f".{rank}").read_text()) for rank in range(2)]

    return run


def test_lightning_divides_and_checkpoints_a_stream_that_was_made_before_its_ranks(on_two_ranks):
    first, second = on_two_ranks(LIGHTNING)
    assert sorted(first[:32] + second[:32]) == sorted(first[32:] + second[32:]) == list(range(64))
    assert first[:32] != first[32:]


def test_accelerate(on_two_ranks):
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    first, second = on_two_ranks(ACCELERATE, *launcher)
    assert sorted(first + second) == list(range(61))
