"""Keras, Lightning, Accelerate and Trainer, used as their own manuals say."""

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

def made():
    return tfreel.keras.Dataset(data, 8, shuffle=True, workers=2, seed=0)

def fit(extra=(), stop=None, dataset=None, **options):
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
    model, dataset = Model(), dataset or made()
    model.scale = model.add_weight(shape=())
    model.build((8, 4, 4, 3))
    model.compile("sgd", lambda _, y: y + 0 * model.scale, jit_compile=False)
    try:
        model.fit(dataset, verbose=0, callbacks=[*extra, dataset.callback(), Note()], **options)
    except InterruptedError:
        pass
    return seen

def order(seed):
    keras.utils.set_random_seed(seed)
    return tfreel.keras.Dataset(data, 64, shuffle=True)[0][0].tobytes()

assert order(1) == order(1) != order(2)
model = keras.Sequential([keras.layers.Lambda(lambda x: keras.ops.cast(x[:, 0, 0, :1], "float32"))])
model.compile("sgd", "mae", weighted_metrics=[keras.metrics.MeanMetricWrapper(lambda _, y: y)])
assert model.evaluate(tfreel.keras.Dataset(data[:10], 8, last="pad"), verbose=0)[1] == 4.5
masks = lambda sample, rng: sample | {"label": np.zeros((4, 4), "int32")}
dense = keras.Sequential([keras.layers.Lambda(lambda x: keras.ops.cast(x, "float32"))])
first = keras.metrics.MeanMetricWrapper(lambda _, y: y[..., 0])
dense.compile("sgd", "sparse_categorical_crossentropy", weighted_metrics=[first])
pairs = tfreel.keras.Dataset(data[:10], 8, last="pad", transform=[masks])
assert dense.evaluate(pairs, verbose=0)[1] == 4.5
own = made()
assert len({np.concatenate([x for x, _ in own]).tobytes() for _ in range(3)}) == 3
again = made()
backup = [keras.callbacks.BackupAndRestore(tempfile.mkdtemp())]
print(json.dumps([
    fit(epochs=2),
    fit(epochs=2, initial_epoch=1),
    fit(epochs=4, steps_per_epoch=4),
    fit(backup, 1, epochs=4, steps_per_epoch=4) + fit(backup, epochs=4, steps_per_epoch=4),
    sum((fit(dataset=again, steps_per_epoch=4) for _ in range(4)), []),
]))
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_gets_the_loaders_own_course(path, backend):
    loader = tfreel.Loader(tfreel.open(path), 8, shuffle=True)
    sums = [int(batch["image"][:, 0, 0, 0].sum()) for _ in range(2) for batch in loader]

    def running(length):
        return [sum(sums[step - step % length : step + 1]) for step in range(16)]

    found = json.loads(run_python(KERAS, backend, path).splitlines()[-1])
    assert found == [running(8), running(8)[8:], *[running(4)] * 3]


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
import json, sys, torch, tfreel
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
data = tfreel.open(sys.argv[1])[:61]
try:
    accelerator.prepare(tfreel.torch.Loader(data, 4))
except tfreel.UsageError as error:
    refusal = str(error)

loader = torch.utils.data.DataLoader(tfreel.torch.Dataset(data), 4, shuffle=True)
model = torch.nn.Linear(1, 1)
optimizer, steps = torch.optim.SGD(model.parameters(), 1.0), -(-len(loader) // 3)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
gathered, syncs, rates = [], [], []
for images, _ in loader:
    rates.append(optimizer.param_groups[0]["lr"])
    with accelerator.accumulate(model):
        accelerator.backward(model(torch.ones(1, 1)).sum())
        optimizer.step(), schedule.step()
    syncs.append(accelerator.sync_gradients)
    gathered += accelerator.gather_for_metrics(images[:, 0, 0, 0].long()).tolist()
found = [refusal, gathered, syncs, [*rates, optimizer.param_groups[0]["lr"]]]
json.dump(found, open(f"{sys.argv[1]}.{accelerator.process_index}", "w"))
accelerator.end_training()
"""

TRAINER = """
import json, sys, torch, transformers, tfreel
from tfreel import transforms as T

class Model(torch.nn.Linear):
    def forward(self, pixel_values, labels):
        numbers = pixel_values[:, 0, 0, :1].float()
        seen.extend(numbers.long().ravel().tolist() * self.training)
        return {"loss": super().forward(numbers).sum(), "logits": numbers}

data = tfreel.open(sys.argv[1])[:61]
fields = {"pixel_values": "image", "labels": "label"}
dataset = tfreel.torch.Dataset(data, [T.RandomCrop(3)], fields=fields)

def run(checkpoint=None):
    arguments = transformers.TrainingArguments(
        sys.argv[1] + ".run", per_device_train_batch_size=4, num_train_epochs=2, save_steps=11,
        use_cpu=True, report_to=[], disable_tqdm=True, dataloader_num_workers=0,
    )
    trainer = transformers.Trainer(Model(1, 1), arguments, train_dataset=dataset)
    trainer.train(checkpoint)
    return trainer

whole = seen = []
run()
resumed = seen = []
trainer = run(sys.argv[1] + ".run/checkpoint-11")
evaluated = trainer.predict(dataset).predictions.ravel().tolist()
json.dump([whole, resumed, evaluated], open(f"{sys.argv[1]}.{trainer.args.process_index}", "w"))
trainer.accelerator.end_training()
"""

SEEDS = """
import json, sys, torch, torch.distributed as dist, tfreel
data = tfreel.open(sys.argv[1])

def made(kind=tfreel.torch.Loader, **options):
    return kind(data, 4, shuffle=True, as_tuple=True, **options)

def numbers(loader):
    return [int(image.max()) for images, _ in loader for image in images]

early = made()
next(iter(early))
dist.init_process_group("gloo")
rank, found = dist.get_rank(), [numbers(early)]
for seed in (1, 1, 2):
    torch.manual_seed(10 * seed + rank)
    if not rank:
        next(iter(made()))
    found.append(numbers(made()))
found += [numbers(made()), numbers(made(world_size=2)), numbers(made(tfreel.Loader))]
assert not all(torch.equal(a[0], b[0]) for a, b in zip(made(), made()))
dist.barrier()
dist.destroy_process_group()
json.dump([found, len(made())], open(f"{sys.argv[1]}.{rank}", "w"))
"""

CLASSES_BY_IMAGES = """
import json, sys, numpy as np, torch, torch.distributed as dist, tfreel
dist.init_process_group("gloo")
dataset = tfreel.torch.Dataset(sys.argv[1])
rng, targets = np.random.default_rng(dist.get_rank()), np.array(dataset.targets)
batches = [
    [int(i) for label in (1, 0) for i in rng.choice(np.flatnonzero(targets == label), 3)]
    for _ in range(5)
]
loader = torch.utils.data.DataLoader(dataset, batch_sampler=batches, num_workers=2)
found = [[images[:, 0, 0, 0].tolist(), labels.tolist()] for images, labels in loader]
json.dump([batches, found], open(f"{sys.argv[1]}.{dist.get_rank()}", "w"))
dist.destroy_process_group()
"""
TORCHRUN = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"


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


def test_accelerate_refuses_the_loader_and_prepares_the_dataset(on_two_ranks):
    for refusal, gathered, syncs, rates in on_two_ranks(ACCELERATE, *TORCHRUN):
        assert "tfreel.torch.Dataset" in refusal
        assert sorted(gathered) == list(range(61))
        assert syncs == [False, False, True] * 2 + [False, True]
        assert (min(rates[:-1]) > 0, rates[-1] <= 0) == (True, True)


def test_the_trainer_resumes_within_an_epoch_and_evaluates_each_record_once(on_two_ranks):
    ranks = on_two_ranks(TRAINER, *TORCHRUN)
    assert {n for whole, _, _ in ranks for n in whole[:32]} == set(range(61))
    for whole, resumed, evaluated in ranks:
        assert (resumed, evaluated) == (whole[11 * 4 :], list(range(61)))


def test_ranks_agree_on_an_order_that_follows_the_first_ones_seed(on_two_ranks):
    (first, length), (second, _) = on_two_ranks(SEEDS, *TORCHRUN)
    assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == [list(range(64))] * 7
    assert (first[1] == first[2], len(set(map(tuple, first))), length) == (True, 6, 16)


def test_a_batch_sampler_of_classes_by_images(on_two_ranks):
    for batches, found in on_two_ranks(CLASSES_BY_IMAGES, *TORCHRUN):
        assert found == [[batch, [1, 1, 1, 0, 0, 0]] for batch in batches]
