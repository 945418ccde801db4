"""A node's side of link cases on Ray: one actor that sees all of the node's chosen GPUs."""

import asyncio
from typing import Any

from ray.exceptions import RayError

from fleetbench.agent.cluster import failures
from fleetbench.agent.cluster.free_resources import FreeResources
from fleetbench.agent.cluster.leasing import Leases
from fleetbench.agent.executor import Options
from fleetbench.agent.links.meeting import Side
from fleetbench.agent.links.protocol import Reply, Request
from fleetbench.agent.links.steps import Part
from fleetbench.schemas.device import Access
from fleetbench.schemas.result import Outcome, Status

_TOUCH_S = 1.0
_TAKEN = "another Ray job held some of the node's GPUs, and a link test needs all that are chosen"


class RaySide(Side):
    def __init__(self, options: Options, resources: FreeResources, part: Part) -> None:
        self._options, self._resources, self._part = options, resources, part
        self._node_id, self._access = part.node.key, part.node.access
        self._wanted = {device.ordinal or 0 for device in part.devices.values()}
        self._leases = Leases(self._node_id, resources)
        self._actor: Any = None
        self._failure: Outcome | None = None
        """Once the actor has failed, every request fails as it did."""

    async def obstacle(self) -> Outcome | None:
        if self._access is Access.NONE:
            return failures.health_only()
        if not (amounts := await self._resources.on(self._node_id, "GPU")):
            return failures.node_left()
        is_taken = self._access is Access.LEASE and amounts.free < len(self._wanted)
        return Outcome(Status.BUSY, _TAKEN) if is_taken else None

    async def take(self) -> Outcome | None:
        try:
            return await self._take()
        except TimeoutError:
            return await failures.no_worker(self._node_id)
        except RayError as error:
            return await failures.of_error(error, self._node_id, self._resources)

    async def exchange(self, request: Request | None) -> Reply | None:
        reply: Reply | None = await self._call("exchange", request)
        return reply

    async def halt(self) -> Reply:
        reply: Reply = await self._call("halt")
        return reply

    async def close(self) -> None:
        with self._leases:
            if self._actor:
                self._watch.cancel()
                await self._call("close")

    async def _take(self) -> Outcome | None:
        if not (amounts := await self._resources.on(self._node_id, "GPU")):
            return failures.node_left()
        if self._access is Access.HOLD:
            leases = await self._leases.take_held()
        else:
            leases = await self._leases.take_gpus(self._wanted, amounts)
            if not self._wanted <= {ordinal for lease in leases for ordinal in lease.ordinals}:
                return Outcome(Status.BUSY, _TAKEN)
        async with asyncio.timeout(failures.patience_s(self._options)):
            masks = [await lease.actor.mask.remote() for lease in leases[1:]]
            await leases[0].actor.begin_links.remote(self._part, self._options, masks)
        self._actor, self._watch = leases[0].actor, asyncio.create_task(self._keep_in_touch())
        return None

    async def _keep_in_touch(self) -> None:
        """An actor that is not called ends itself, and a slow partner may keep it idle for long."""
        while not self._failure:
            await asyncio.sleep(_TOUCH_S)
            await self._call("look")

    async def _call(self, method: str, *arguments: object) -> Any:
        limit_s = failures.patience_s(self._options)
        try:
            if not self._failure:
                return await asyncio.wait_for(self._actor.links.remote(method, *arguments), limit_s)
        except TimeoutError:
            self._failure = failures.silence(limit_s)
        except RayError as error:
            self._failure = await failures.of_error(error, self._node_id, self._resources)
        return Reply(failure=self._failure)
