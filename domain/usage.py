"""What model calls used and cost."""

from collections.abc import Mapping

from typing_extensions import TypedDict

# Money is counted in billionths of a dollar, so that sums are exact.
NANO = 1_000_000_000

# The counts that a `Usage` is made from, under the names by which they are stored.
MEASURES = (
    *("model_calls", "input_tokens", "output_tokens"),
    *("cost_nano", "unpriced_calls", "lost_calls"),
)


class Usage(TypedDict):
    model_calls: int
    input_tokens: int
    output_tokens: int
    # The priced calls; None when there were calls and none had a price.
    cost_usd: float | None
    unpriced_calls: int
    # Calls cut off by a worker's death. They are among the model calls and the unpriced ones.
    lost_calls: int


def usage_of(counts: Mapping[str, int]) -> Usage:
    calls, unpriced = counts["model_calls"], counts["unpriced_calls"]
    return Usage(
        model_calls=calls,
        input_tokens=counts["input_tokens"],
        output_tokens=counts["output_tokens"],
        cost_usd=None if calls and calls == unpriced else counts["cost_nano"] / NANO,
        unpriced_calls=unpriced,
        lost_calls=counts["lost_calls"],
    )
