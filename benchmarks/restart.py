"""A worker's restart from a snapshot, beside a replay of the whole journal."""

import argparse
import gc
import time
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from efficiency_data import read
from threadpoolctl import threadpool_limits

from askwise.models import Features
from askwise.service.core.instance import Instance
from askwise.service.core.state.entries import Answered, Asked, Progress, Source
from askwise.service.settings import load_settings
from askwise.service.transports import connect
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.runner import restore
from askwise.service.worker.snapshots import Snapshots


def entries(scene, labels, first, count):
    """Queries and answers for rows of scene, each made distinct by a little noise."""
    rng, asked, answered = np.random.default_rng(first), [], []
    progress = {0: Progress(first + count, 20 * (first + count))}
    for number in range(first, first + count):
        row = rng.integers(len(scene.Y))
        instance = Instance(str(number), rng.normal(scene.X[row], 0.02).round(6))
        present = tuple(labels[label] for label in np.flatnonzero(scene.Y[row]))
        guess = dict(zip(labels, rng.random(len(labels)).round(5).tolist(), strict=True))
        asked.append(Asked(instance, "strategy", 0.5, 0, progress, 1, first, present, guess))
        answered.append(Answered(instance.id, "oracle", Source(0, 0, number), 1, present, None))
    return asked + answered


def timed_restore(settings, transport, snapshots):
    gc.collect()  # of the run before
    wall, cpu = time.perf_counter(), time.process_time()
    journal, trainer = restore(settings, transport, Metrics(), False, snapshots)
    return journal, trainer, np.array([time.perf_counter() - wall, time.process_time() - cpu])


def measure(scene, answers, broker, folder):
    labels = [f"label {number}" for number in range(scene.Y.shape[1])]
    name = f"restart-{uuid.uuid4().hex[:8]}"
    settings = load_settings(name=name, broker=broker, labels=labels, snapshot_dir=folder)
    snapshots, probe = Snapshots(settings), Features.of(scene.X)
    with connect(settings) as transport:
        journal, _ = restore(settings, transport, Metrics())
        for first in range(0, answers, 500):
            journal.propose(entries(scene, labels, first, 500))
        journal.close()
        journal, trainer, replay = timed_restore(settings, transport, None)
        snapshots.save(journal, trainer)
        snapshots.wait()
        version, expected = trainer.trained.version, trainer.trained.predict(probe).probabilities
        del journal, trainer
        _, trainer, restart = timed_restore(settings, transport, snapshots)
    difference = np.abs(trainer.trained.predict(probe).probabilities - expected).max()
    print(f"{version:,} answers; the snapshot takes {snapshots.path.stat().st_size / 1e6:.0f} MB")
    print("replay:   {:.1f} s, {:.1f} s of CPU".format(*replay))
    print("snapshot: {:.1f} s, {:.1f} s of CPU".format(*restart))
    print("ratio:    {:.1f}, {:.1f} by CPU".format(*replay / restart))
    print(f"largest difference between their probabilities: {difference:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scene.arff.gz")
    parser.add_argument("--answers", type=int, default=50_000)
    parser.add_argument("--broker", help="HOST:PORT; by default a temporary embedded log")
    args = parser.parse_args()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        broker = args.broker or str(Path(folder, "restart.db"))
        measure(read(args.folder, "scene"), args.answers, broker, folder)


if __name__ == "__main__":
    main()
