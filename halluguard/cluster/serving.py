"""The server's application on Ray Serve, for several replicas or a cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields
from typing import Any

import ray
import ray.serve
from ray.serve.config import RequestRouterConfig

from halluguard.cluster import patches
from halluguard.cluster.connection import connect, make_here, quiet, worker_resources
from halluguard.detectors import Detector, Support
from halluguard.errors import InputError, ModelError
from halluguard.guard import Guard
from halluguard.models.generators.settings import require_count
from halluguard.server import Application, listening
from halluguard.server.settings import Settings

NAME = "halluguard"

_MAX_CORES = 4  # of a replica; past that, the work between model calls leaves them idle
_OPEN_REQUESTS = 10_000  # of a replica. The application has the queue, where a slow client takes no place
_BY_ANSWER = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"

Make = Callable[[], Detector | Guard]


def application(make_detector: Make = Support, *, replicas: int = 1, **options: Any) -> Any:
    """The Serve application. Each replica calls `make_detector` once, which may also give a whole `Guard`.

    `options` are the server's settings, and what a replica reserves, such as `num_cpus=4` or `num_gpus=1`.
    """
    settings = Settings(
        **{each.name: options.pop(each.name) for each in fields(Settings) if each.name in options}
    )
    deployment = ray.serve.deployment(
        ray.serve.ingress()(_Replica),
        name="detector",
        num_replicas=replicas,
        ray_actor_options=options,
        max_ongoing_requests=_OPEN_REQUESTS,
        max_constructor_retry_count=1,
        request_router_config=RequestRouterConfig(request_router_class=_BY_ANSWER),
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(make_detector, settings)


@contextmanager
def serve(
    make_detector: Make = Support,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    replicas: int = 1,
    address: str | None = None,
    **settings: Any,
) -> Iterator[str]:
    """Serve on Ray for the length of the block, and give the URL. Port 0 takes any free one."""
    require_count("replicas", replicas)
    listening.require_token(host, Settings(**settings).token)
    make_here(make_detector, "make_detector", Detector, Guard)
    outlived = address or ray.is_initialized()  # by the cluster
    with connect(address), quiet("ray.serve"), ExitStack() as stack:
        resources, room = worker_resources()
        if replicas > room and not address:  # a cluster may grow
            raise InputError(f"There are cores and memory for {room} replicas. Ask for no more than that.")
        largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        resources["num_cpus"] = max(1, min(_MAX_CORES, largest // replicas))
        if running := patches.running_http_options():
            _require_listening_at(running, host, port)
            port = running.port
        else:
            if not (address and port):  # Ray would share a busy port, and get some of the other's requests
                with listening.listen(host, port) as trial:
                    port = trial.getsockname()[1]
            if outlived:
                stack.callback(_shut_down_if_idle)
            ray.serve.start("HeadOnly", {"host": host, "port": port}, logging_config={"log_level": "ERROR"})
        stack.callback(ray.serve.delete, NAME)
        try:
            ray.serve.run(application(make_detector, replicas=replicas, **settings, **resources), name=NAME)
        except RuntimeError as error:
            raise ModelError(f"Cannot serve the detector. {_cause(error)}") from error
        yield f"http://{listening.address(host, port)}"


def _require_listening_at(running: Any, host: str, port: int) -> None:
    """Ray would only warn, and keep its address, which may be open to the whole network."""
    if running.host != host or port not in (0, running.port):
        raise InputError(
            f"This cluster's Ray Serve listens on {running.host}, port {running.port}. To serve there, name "
            "that host and port."
        )


def _cause(error: RuntimeError) -> str:
    """The last line of a replica's traceback, which Ray keeps in the status and not in its error."""
    status = ray.serve.status().applications.get(NAME)
    message = "".join(each.message for each in status.deployments.values()) if status else ""
    return (message or str(error)).strip().rpartition("\n")[2]


def _shut_down_if_idle() -> None:
    if not ray.serve.status().applications:
        ray.serve.shutdown()


class _Replica:
    def __init__(self, make: Make, settings: Settings) -> None:
        patches.bind_replica_to(listening.address(ray.util.get_node_ip_address(), 0))
        name = ray.serve.get_replica_context().replica_id.unique_id
        self._application = Application(make(), replica=name, **asdict(settings))
        self._application.load()

    def __serve_build_asgi_app__(self) -> Application:
        return self._application
