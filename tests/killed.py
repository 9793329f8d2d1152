"""Kill fits at random moments until they end. Prints how often, and how often during a write."""

import multiprocessing
import random
import sys
import time
from pathlib import Path

import torch

from torchtopic.inference import checkpoints

from . import engines

torch.set_num_threads(1)
checkpoints.INTERVAL, corpus, chance = 0, engines.corpus(), random.Random(0)
kills = in_writes = 0
for case in ("lda", "stm by minibatches"):
    wanted, folder = engines.fit(case, corpus), Path(sys.argv[1], case)
    engines.fit(case, corpus, checkpoint=folder.with_suffix(".warm"))
    for _ in range(60):
        seen = set(folder.glob("*/*.pt"))
        child = multiprocessing.get_context("fork").Process(
            target=engines.fit, args=(case, corpus), kwargs={"checkpoint": folder}
        )
        child.start()
        while child.is_alive() and set(folder.glob("*/*.pt")) <= seen:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.01))
        child.kill()
        child.join()
        if child.exitcode >= 0:
            assert child.exitcode == 0
            break
        kills, in_writes = kills + 1, in_writes + (folder / "rank-0/stage-partial").exists()
    engines.assert_same(engines.fit(case, corpus, checkpoint=folder), wanted)
print(kills, in_writes)
