"""Which unlabelled rows deserve a label."""

import heapq

import torch
from torch import Tensor

from .features import Views
from .scaling import ViewScaler


def most_informative(leads: Tensor, views: Views, count: int) -> list[int]:
    """Rows that together resemble as many doubtful rows as possible, the most useful first.

    A row's doubt is how little its answer ``leads`` the next. The most doubtful rows themselves are often
    outliers, and teach no more than random ones.
    """
    doubt = (1 - leads).float()
    rows = ViewScaler.fit(views, torch.zeros(len(leads), dtype=torch.long))(views).float()
    resemblance = (rows @ rows.T).clamp_(min=0).square_()
    covered = torch.zeros_like(doubt)
    # A row's gain only falls as others are chosen, so only the leader's needs to be brought up to date.
    queue = [(-gain, row) for row, gain in enumerate((resemblance @ doubt).tolist())]
    heapq.heapify(queue)
    chosen: list[int] = []
    while queue and len(chosen) < count:
        _, row = heapq.heappop(queue)
        gain = float((resemblance[row] - covered).clamp(min=0) @ doubt)
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, row))
        else:
            chosen.append(row)
            covered = torch.maximum(covered, resemblance[row])
    return chosen
