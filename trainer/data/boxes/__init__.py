"""Object detection's data: images with boxes, in any of three formats."""
