"""Trains torchvision's Mask R-CNN or Keypoint R-CNN for a few steps.

tfreel pack annotations/instances_train2017.json objects
python examples/r_cnn.py objects masks

tfreel pack annotations/person_keypoints_train2017.json people
python examples/r_cnn.py people keypoints
"""

import argparse
import itertools

import torch
from torchvision.models.detection import KeypointRCNN, MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import tfreel
from tfreel import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("task", choices=["masks", "keypoints"])
parser.add_argument("--size", type=int, default=512)
parser.add_argument("--pairs", nargs="*", help="left and right points, as 1,2 3,4, if unnamed")
options = parser.parse_args()
torch.manual_seed(0)

pairs = options.pairs and [tuple(map(int, pair.split(","))) for pair in options.pairs]
schema = {"keypoints": tfreel.Keypoints(pairs)} if pairs else None
data = tfreel.open(options.data, split="train", schema=schema)

size = options.size
steps = [
    T.ScaleJitter((size, size), (0.7, 1.3)),
    T.RandomCrop(size, pad_if_needed=True),
    T.RandomHorizontalFlip(),
    T.SanitizeBoundingBoxes(),
    T.Normalize(0, 1),  # these models take values from 0 to 1, and normalise them themselves
]
fields = ["image", "boxes", "box_labels", options.task]
loader = tfreel.torch.Loader(data, 2, shuffle=True, as_tuple=False, fields=fields, transform=steps)

# A small backbone and few regions, so that a CPU will do. Class 0 is the background.
backbone = resnet_fpn_backbone(
    backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d
)
settings = {"min_size": size, "max_size": size, "box_batch_size_per_image": 8}
if options.task == "masks":
    model = MaskRCNN(backbone, len(data.classes), **settings)
else:
    count = data.schema["keypoints"].count
    model = KeypointRCNN(backbone, len(data.classes), num_keypoints=count, **settings)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

for batch in itertools.islice(loader.repeat(), 10):
    loss = sum(model(list(batch["image"]), tfreel.torch.targets(batch)).values())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss: {loss.item():.3f}")
