"""Running one seed, and saying how to run it again."""

import inspect
import logging
from functools import cache, lru_cache
from unittest.mock import patch

from askwise.service.pipeline import building
from askwise.service.storage import migration
from askwise.service.worker import snapshots
from simulation.checker import judge
from simulation.checker_restoring import judge_restored
from simulation.restoring import RestoredWorld
from simulation.world import World

CI_SEEDS = range(300)
_signature = lru_cache(inspect.signature)  # each worker's start asks for the same few


def run_seed(seed, trace=None, texts=False):
    """The violations, and how often each kind of event happened."""
    logging.disable(logging.CRITICAL)  # every dead letter is a warning
    try:
        with (
            # A run is too short for a snapshot of the usual size.
            patch.object(snapshots, "FEWEST_NEW_ENTRIES", 1),
            # Entries are immutable, so the workers of one run need not each decode them.
            patch.object(migration, "decode_entry", cache(migration.decode_entry)),
            patch.object(building, "signature", _signature),
        ):
            world = World(seed, trace, texts)
            evidence = world.run()
            violations, happened = judge(evidence), world.broker.happened
            if not violations and world.backups and (backup := world.backups.latest):
                restored = RestoredWorld(world, trace)
                violations = judge_restored(evidence, backup, restored.run())
                happened += restored.broker.happened
    finally:
        logging.disable(logging.NOTSET)
    for view in evidence.views[:1]:
        happened.update({"accepted query": len(view.accepted), "lesson": len(view.taught)})
    return violations, happened


def report(seed, violations):
    lines = [f"  {check}: {detail}" for check, detail in violations[:5]]
    replay = f"  replay: PYTHONPATH=tests .venv/bin/python -m simulation --seed {seed}"
    return "\n".join([f"seed {seed} failed", *lines, replay])
