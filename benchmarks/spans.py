"""How long it takes to compare 100,000 spans: `python -m benchmarks.spans`."""

import time

from evidence.traces.comparison import compare
from testsupport.traffic import START, Fault, traffic

if __name__ == "__main__":
    fault = Fault(slow={"payments SELECT orders": 1.8})
    spans = traffic(fault, requests=100_000 // len(traffic(fault, requests=1)) + 1)
    for _ in range(3):
        began = time.perf_counter()
        culprit = compare(spans, START + 300, "checkout").culprits[0]
        print(f"{len(spans):,} spans in {time.perf_counter() - began:.2f} s: {culprit.service}")
