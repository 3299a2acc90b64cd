from monocf.search.arrays import Boxes, Growth

MOST_TOGETHER: int

def grow_boxes(goal: Growth, boxes: Boxes, start: int, end: int) -> int: ...
