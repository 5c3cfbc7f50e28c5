"""Whether two faults began in an order that lets the one be the cause of the other."""

from domain.clock import seconds_of_stamp
from domain.diagnosis import Claim

# Rules average over some minutes and then wait, so an alert is about this late, in seconds.
ALERT_LAG = 300
# Rules wait up to this many seconds, so a fault that is no older loses nothing for its age.
LONGEST_WAIT = 900


def began_long_after(one: Claim, other: Claim) -> bool:
    if one.get("hearsay") or "victims" in other:
        return False
    # A log dates its errors to the second.
    is_exact = all("count" in claim and claim["kind"] == "errors" for claim in (one, other))
    return _lead(other, one) > (ALERT_LAG if is_exact else LONGEST_WAIT)


def went_unfelt(cause: Claim, effect: Claim) -> bool:
    """A stop is felt at once. Logged errors that begin much later, of no call, are not of it."""
    is_own = "count" in effect and effect["kind"] == "errors" and "failed_call" not in effect
    return cause["kind"] == "down" and is_own and _lead(cause, effect) > LONGEST_WAIT


def _lead(one: Claim, other: Claim) -> float:
    """By how many seconds it began before the other. 0 if that is not known."""
    if not (one["since"] and other["since"]):
        return 0
    return seconds_of_stamp(other["since"]) - seconds_of_stamp(one["since"])
