"""One epoch of a timm classifier, with random crops and flips. Prints images a second.

python torch_images.py MODEL_FOLDER DATA_FOLDER
"""

import sys

import timm
import torch
from torch_loop import BATCH, examples_per_second
from torchvision import datasets, transforms

model_folder, data = sys.argv[1:]
steps = [
    transforms.RandomResizedCrop(224, scale=(0.6, 1)),
    transforms.RandomHorizontalFlip(),
    transforms.ToTensor(),
    transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
]
images = datasets.ImageFolder(f"{data}/train", transforms.Compose(steps))
batches = torch.utils.data.DataLoader(images, BATCH, shuffle=True, num_workers=1)
model = timm.create_model(
    f"local-dir:{model_folder}", pretrained=True, num_classes=len(images.classes)
)
loss = torch.nn.CrossEntropyLoss()
print(examples_per_second(model, batches, lambda batch: loss(model(batch[0]), batch[1])))
