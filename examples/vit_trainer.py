"""Fine-tunes a ViT on a folder of class folders, with Hugging Face's Trainer.

    torchrun --nproc-per-node 2 examples/vit_trainer.py photos run

`photos` has train/ and val/, or is a packed dataset with those splits. Run the same command again
to go on from the last checkpoint.
"""

import argparse
from pathlib import Path

import transformers
from transformers.trainer_utils import get_last_checkpoint

import tfreel
from tfreel import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("output")
parser.add_argument("--model", default="google/vit-base-patch16-224")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--rate", type=float, default=1e-4)
options = parser.parse_args()

transformers.set_seed(0)
processor = transformers.AutoImageProcessor.from_pretrained(options.model)
*resize, normalize = T.from_torchvision(processor)
augment = [T.RandomResizedCrop(processor.size["height"], (0.4, 1)), T.RandomHorizontalFlip()]
fields = {"pixel_values": "image", "labels": "label"}
train = tfreel.torch.Dataset(options.data, [*augment, normalize], fields=fields, split="train")
val = tfreel.torch.Dataset(options.data, [*resize, normalize], fields=fields, split="val")

# The weights are loaded here, since the Trainer passes over those that a checkpoint has renamed.
checkpoint = get_last_checkpoint(options.output) if Path(options.output).is_dir() else None
model = transformers.AutoModelForImageClassification.from_pretrained(
    checkpoint or options.model,
    id2label=dict(enumerate(train.classes)),
    ignore_mismatched_sizes=True,
)


def metrics(prediction):
    is_right = prediction.predictions.argmax(1) == prediction.label_ids
    return {"accuracy": is_right.mean(), "records": len(is_right)}


arguments = transformers.TrainingArguments(
    options.output,
    num_train_epochs=options.epochs,
    learning_rate=options.rate,
    save_steps=5,
    save_total_limit=2,
    use_cpu=not transformers.utils.is_torch_cuda_available(),
    report_to=[],
)
trainer = transformers.Trainer(
    model, arguments, train_dataset=train, eval_dataset=val, compute_metrics=metrics
)
trainer.train(resume_from_checkpoint=checkpoint)
result = trainer.evaluate()
if trainer.is_world_process_zero():
    print(f"accuracy: {result['eval_accuracy']:.3f} on {result['eval_records']} records")
trainer.accelerator.end_training()
