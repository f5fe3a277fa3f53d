"""One detector on Ray Serve, shared by the `Remote` detectors of many applications."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
import ray.serve
from ray.serve._private import replica
from ray.serve.config import RequestRouterConfig
from ray.serve.context import _get_global_client
from starlette.requests import Request
from starlette.responses import Response

from halluguard.cluster.connection import connect, make_here, quiet, worker_resources
from halluguard.cluster.service import Service
from halluguard.detectors import Detector, Support
from halluguard.detectors.remote import wire
from halluguard.errors import InputError, ModelError
from halluguard.models.generators.settings import require_count

NAME = "halluguard"
AT_ONCE = 32  # requests in a replica; their model calls share batches
QUEUE = 64

_MAX_CORES = 4  # of a replica; past that, the work between model calls leaves them idle
_BY_ANSWER = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"


def application(
    make_detector: Callable[[], Detector] = Support,
    *,
    replicas: int = 1,
    queue: int = QUEUE,
    **resources: Any,
) -> Any:
    """The Serve application. `resources` are what a replica reserves, such as `num_cpus=4` or `num_gpus=1`.

    Each replica calls `make_detector` once. When `queue` requests are waiting, more are refused.
    """
    deployment = ray.serve.deployment(
        _Replica,
        name="detector",
        num_replicas=replicas,
        ray_actor_options=resources,
        max_ongoing_requests=AT_ONCE,
        max_queued_requests=queue,
        max_constructor_retry_count=1,
        request_router_config=RequestRouterConfig(request_router_class=_BY_ANSWER),
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(make_detector)


@contextmanager
def serve(
    make_detector: Callable[[], Detector] = Support,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    replicas: int = 1,
    queue: int = QUEUE,
    address: str | None = None,
) -> Iterator[str]:
    """Serve a detector for the length of the block, and give its URL. Port 0 takes any free one."""
    require_count("replicas", replicas)
    require_count("queue", queue)
    make_here(make_detector, Detector, "make_detector")  # type: ignore[type-abstract]
    outlived = address or ray.is_initialized()  # by the cluster
    with connect(address), quiet("ray.serve"), ExitStack() as stack:
        resources, room = worker_resources()
        if replicas > room and not address:  # a cluster may grow
            raise InputError(f"There are cores and memory for {room} replicas. Ask for no more than that.")
        largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        resources["num_cpus"] = max(1, min(_MAX_CORES, largest // replicas))
        if client := _get_global_client(raise_if_no_controller_running=False):
            _require_listening_at(client.http_config, host, port)
            port = client.http_config.port
        else:
            port = port if address and port else _free_port(host, port)
            if outlived:
                stack.callback(_shut_down_if_idle)
            ray.serve.start("HeadOnly", {"host": host, "port": port}, logging_config={"log_level": "ERROR"})
        stack.callback(ray.serve.delete, NAME)
        try:
            ray.serve.run(application(make_detector, replicas=replicas, queue=queue, **resources), name=NAME)
        except RuntimeError as error:
            raise ModelError(f"Cannot serve the detector. {_cause(error)}") from error
        yield f"http://{_address(host, port)}"


def _require_listening_at(running: Any, host: str, port: int) -> None:
    """Ray would only warn, and keep its address, which may be open to the whole network."""
    if running.host != host or port not in (0, running.port):
        raise InputError(
            f"This cluster's Ray Serve listens on {running.host}, port {running.port}. To serve there, name "
            "that host and port."
        )


def _free_port(host: str, port: int) -> int:
    """Ray would share a port with another Ray Serve, and each would get some of the other's requests."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as trial:
            return trial.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {_address(host, port)} ({error}). Name another address."
        ) from None


def _cause(error: RuntimeError) -> str:
    """The last line of a replica's traceback, which Ray keeps in the status and not in its error."""
    status = ray.serve.status().applications.get(NAME)
    message = "".join(each.message for each in status.deployments.values()) if status else ""
    return (message or str(error)).strip().rpartition("\n")[2]


def _shut_down_if_idle() -> None:
    if not ray.serve.status().applications:
        ray.serve.shutdown()


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Replica:
    def __init__(self, make_detector: Callable[[], Detector]) -> None:
        # Serve is about to open a port that takes pickles, on every interface. Keep it to Ray's own address,
        # which is loopback for a local Ray.
        listen, own = replica.add_port_to_grpc_server, _address(ray.util.get_node_ip_address(), 0)
        patch.object(replica, "add_port_to_grpc_server", lambda server, _: listen(server, own)).start()
        self._service = Service(make_detector())
        self._threads = ThreadPoolExecutor(AT_ONCE, thread_name_prefix="halluguard-request")

    async def __call__(self, request: Request) -> Response:
        path = request.url.path.removeprefix(request.scope["root_path"])
        if (request.method, path) == ("GET", wire.DESCRIBE):
            return _json(200, self._service.description)
        if request.method != "POST" or path not in (wire.SCORE, wire.THRESHOLD):
            return _json(404, wire.Reply(error=f"There is no such page. Try GET {wire.DESCRIBE}."))
        body = bytearray()
        async for part in request.stream():
            body += part
            if len(body) > wire.MAX_REQUEST_BYTES:
                return _json(413, wire.Reply(error=f"Send at most {wire.MAX_REQUEST_BYTES:,} bytes."))
        name = request.headers.get(wire.ANSWER_HEADER, "")
        reply = self._threads.submit(self._service.handle, path, name, bytes(body))
        return _json(*await asyncio.wrap_future(reply))


def _json(status: int, content: object) -> Response:
    return Response(wire.encode(content), status, media_type="application/json")
