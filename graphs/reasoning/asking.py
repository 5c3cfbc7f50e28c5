"""Gets a usable reply from one model, or says why not. This is the only layer that retries."""

import asyncio
import logging
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Generic, Literal, TypeVar

from domain.errors import TocsinError
from graphs.reasoning.metering import Meter
from infra.models.exchange import Completion, ModelFault, Prompt
from infra.store.ledger import OverBudget

log = logging.getLogger(__name__)

Reading = TypeVar("Reading")

_FIRST_BACKOFF = 0.5
_LONGEST_OUTAGE = 300.0
_SMALLEST_SCALE = 0.25
_ONCE_MORE = "\nYour last reply could not be read. Answer again, briefly, in the form asked for."


class NoAnswer(TocsinError):
    """The message continues "the model ..."."""

    def __init__(
        self, why: Literal["budget", "outage", "refusal", "request"], message: str
    ) -> None:
        super().__init__(message)
        self.why = why


async def ask(
    meter: Meter,
    build: Callable[[float], Prompt],
    read: Callable[[Completion], Reading | None],
    *,
    room_for: int = 1,
) -> Reading:
    """`build(scale)` makes the prompt, smaller when `scale` is. `read` gives None for nonsense."""
    outages = meter.context.models.outages
    reason, trial = await outages.admit(meter.model)
    if reason:
        raise NoAnswer("outage", f"was not called, since a moment ago it {reason}")
    try:
        reading = await _Asking(meter, build, read, room_for).until_read()
    except NoAnswer as failure:
        log.warning("model %s %s", meter.model.model, failure, extra={"action": "model_failed"})
        if trial and failure.why != "outage":
            await outages.end(meter.model)
        raise
    if trial:
        await outages.end(meter.model)
    return reading


class _Asking(Generic[Reading]):
    """Each remedy has a counter of its own, and none is ever reset."""

    def __init__(
        self,
        meter: Meter,
        build: Callable[[float], Prompt],
        read: Callable[[Completion], Reading | None],
        room_for: int,
    ) -> None:
        self._meter, self._build, self._read, self._room_for = meter, build, read, room_for
        self._settings = meter.context.settings.models
        self._scale = 1.0
        self._retries = 0
        self._reminded = False

    async def until_read(self) -> Reading:
        client = await self._meter.context.models.client(self._meter.model)
        send = partial(self._meter.send, room_for=self._room_for)
        while True:
            try:
                completion = await client.complete(self._prompt(), send)
            except OverBudget as refusal:
                raise NoAnswer("budget", f"was not called: that {refusal}") from refusal
            except ModelFault as fault:
                await self._recover(fault)
                continue
            if completion.refused:
                raise NoAnswer("refusal", "refused to answer")
            if (reading := self._read(completion)) is not None:
                return reading
            self._remind(completion)

    def _prompt(self) -> Prompt:
        prompt = self._build(self._scale)
        if not self._reminded:
            return prompt
        system, *rest = prompt.messages
        return replace(
            prompt, messages=[system | {"content": system["content"] + _ONCE_MORE}, *rest]
        )

    def _remind(self, completion: Completion) -> None:
        limit = f"was cut off at max_output_tokens = {completion.limit}"
        if completion.is_starved:  # a reminder would not make it think less
            raise NoAnswer("request", f"{limit}, which its reasoning used up")
        if self._reminded or not self._settings.retries:
            cut_off = completion.finish_reason == "length"
            raise NoAnswer("request", limit if cut_off else "gave no valid JSON answer")
        self._reminded = True

    async def _recover(self, fault: ModelFault) -> None:
        """Return when another request is worth making."""
        if fault.kind == "too_long" and self._scale > _SMALLEST_SCALE:
            self._scale /= 2
            return
        if fault.kind in ("too_long", "rejected"):
            raise NoAnswer("request", str(fault))

        outages, asked = self._meter.context.models.outages, fault.retry_after or 0
        passing = fault.kind in ("busy", "broken") and asked <= self._settings.max_retry_wait
        if passing and self._retries < self._settings.retries:
            backoff = min(_FIRST_BACKOFF * 2**self._retries, self._settings.max_retry_wait)
            # Jitter keeps the incidents of one storm from coming back together.
            await asyncio.sleep(asked + backoff * random.uniform(0.5, 1))
            self._retries += 1
            return
        memory = self._settings.outage_memory
        seconds = memory and max(memory, min(asked, _LONGEST_OUTAGE))
        await outages.begin(self._meter.model, str(fault), seconds, hung=fault.kind == "hung")
        raise NoAnswer("outage", str(fault))
