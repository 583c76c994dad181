"""Scenes in which every object is painted in a colour that tells its class."""

import numpy as np

LEVELS = 20, 235  # so that blending two colours never gives a third
CLASSES = ["red", "green", "blue"]


def colour_of(label):
    return np.array([LEVELS[int(channel == label - 1)] for channel in range(3)], np.uint8)


def painted_scenes(count, height=96, width=128):
    """Up to three L-shaped objects, side by side. Point 0 is on the left of point 1."""
    rng = np.random.default_rng(0)
    for number in range(count):
        rows, columns = height + 8 * (number % 3), width - 8 * (number % 2)
        image = np.full((rows, columns, 3), 128, np.uint8)
        boxes, labels, masks, points = [], [], [], []
        for label in range(1, 4 if number % 4 else 3):
            third = columns // 3
            x0, y0 = (label - 1) * third + int(rng.integers(1, 4)), int(rng.integers(1, rows // 3))
            x1, y1 = label * third - 2, y0 + rows // 2
            mask = np.zeros((rows, columns), np.uint8)
            mask[y0:y1, x0:x1] = 1
            mask[y0 : (y0 + y1) // 2, (x0 + x1) // 2 : x1] = 0
            image[mask == 1] = colour_of(label)
            boxes.append([x0, y0, x1, y1])
            labels.append(label)
            masks.append(mask)
            left, right, low = (3 * x0 + x1) / 4, (x0 + 3 * x1) / 4, (y0 + 3 * y1) / 4
            points.append([(left, low, 2), (right, low, 1), (left, (3 * y0 + y1) / 4, 2)])
        names = [CLASSES[label - 1] for label in labels]
        yield {
            "image": image,
            "boxes": boxes,
            "box_labels": names,
            "masks": masks,
            "keypoints": points,
        }
