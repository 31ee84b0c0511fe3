"""Sums 0..9999 by remainder, in a shuffle whose first stage needs several executors at once."""

import sys
import time
from operator import add
from pathlib import Path

from pyspark import SparkContext

folder = Path(sys.argv[1])
executors = int(sys.argv[2])


def meet(index, numbers):
    (folder / f"arrived-{index}").touch()
    while len(list(folder.glob("arrived-*"))) < executors:
        time.sleep(0.2)
    return ((number % 4, number) for number in numbers)


with SparkContext(appName="shuffle") as spark:
    sums = spark.parallelize(range(10_000), executors).mapPartitionsWithIndex(meet).reduceByKey(add).collect()
(folder / "sums").write_text(str(sorted(sums)))
