"""Deploy the HTTP service on Ray Serve."""

import asyncio
import contextlib
import ipaddress
import logging
import math
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import ray
import torch
from fastapi import FastAPI
from ray import serve
from ray.serve._private.common import StreamingHTTPRequest
from ray.serve.context import _get_global_client

from raytst.cluster.nodes import bring_up, check_gpus, check_visible, own_device, wait_minutes
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import changed, cluster_address, connect, too_busy
from raytst.console import note, warn
from raytst.english import located
from raytst.errors import RaytstError, UserError
from raytst.memory import keep_freed_memory
from raytst.model_folder import check_files, read_card
from raytst.rewriter.escalation import Escalation, checked_teacher, needs_judge
from raytst.serving.app import Service, key_digest
from raytst.serving.config import KEY_VARIABLE, ServeConfig
from raytst.serving.guard import ATTACHED_BODY, BODY_LIMIT_VARIABLE
from raytst.serving.live import LiveModel
from raytst.serving.metrics import Meter
from raytst.storage import Location, digest
from raytst.synthetic.chat import KEY_VARIABLE as TEACHER_KEY
from raytst.synthetic.chat import Chat

APPLICATION = "raytst"
_TEACHER_THREADS = 32  # requests in flight from one replica
LOGGING = {"enable_access_log": False, "log_level": "WARNING"}
# Read by Serve's processes as they start, so they can be set only for a private Ray.
PRIVATE_SETTINGS = {
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "raytst.serving.guard:for_proxy",
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",  # the model has a thread of its own
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",  # a busy machine misses Ray's 5 and 10
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "60",
}


@serve.ingress()
class Endpoint:
    def __init__(self, config: ServeConfig, key: str | None, meter: Any) -> None:
        torch.set_num_threads(1)  # a replica has one CPU; more replicas use more
        keep_freed_memory()
        _fetch_no_attached_body()
        session = Location.of(ray.get_runtime_context().get_temp_dir())
        name = digest(config.model, ray.get_runtime_context().get_session_name())
        if ray.get_gpu_ids() and own_device() == "cpu":
            logging.getLogger("ray.serve").warning("torch cannot use this replica's GPU.")
        model = LiveModel(Location.of(config.model), session / f"raytst-{name}", own_device())
        self._service = Service(config, model, key, meter.record.remote, _escalation(config, meter))
        self._upkeep = asyncio.ensure_future(self._service.maintain())

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._service.build()


def _fetch_no_attached_body() -> None:
    """Keep this replica from calling its proxy for a body that came with the request.

    Serve looks the proxy up, asks it for the body, and asks again for a hang-up: most of what a
    small request costs. After a hang-up, the proxy cancels the request anyway.
    """
    usual = vars(StreamingHTTPRequest)["receive_asgi_messages"].fget

    def fetcher(request: StreamingHTTPRequest) -> Any:
        is_attached = ATTACHED_BODY in request.asgi_scope
        return (lambda _: asyncio.Future()) if is_attached else usual(request)

    StreamingHTTPRequest.receive_asgi_messages = property(fetcher)  # type: ignore[method-assign,assignment]


def _escalation(config: ServeConfig, meter: Any) -> Escalation | None:
    """The API's key comes from the replica's own environment, so that Ray never stores it."""
    if not config.teacher:
        return None
    loop = asyncio.get_running_loop()

    async def counted() -> bool:
        return bool(await meter.may_send.remote(config.max_requests))

    return Escalation(
        Chat.of(config.teacher, config.teacher_model, quotes_errors=False),
        lambda: asyncio.run_coroutine_threadsafe(counted(), loop).result(),
        logging.getLogger("ray.serve").warning,
        threads=_TEACHER_THREADS,
    )


def _check_teacher(config: ServeConfig) -> None:
    teacher = checked_teacher(config.teacher, config.teacher_model, config.max_requests)
    if teacher and not read_card(located(config.model))[1].has_quality:
        raise needs_judge(config.model)


def build(arguments: dict[str, Any]) -> serve.Application:
    """The application of jobs/serve.yaml. If this raises, what is deployed stays deployed."""
    arguments = dict(arguments)
    key = arguments.pop("key_sha256", None) or key_digest(os.environ.get(KEY_VARIABLE))
    config = ServeConfig.checked(arguments)
    path = located(config.model)
    check_files(*read_card(path))
    _check_teacher(config)
    capacity = Capacity.of_cluster(beside_serve=False)
    gpus, total = config.gpus, capacity.gpus
    if gpus is None:  # a whole GPU each if there are enough, and otherwise equal shares
        gpus = int(100 / math.ceil(config.replica_limit / total)) / 100 if total else 0
    room = sum(min(c, g * int(1 / gpus)) if gpus else c for c, g in capacity.possible)
    if config.min_replicas > room:
        raise UserError(
            f"{config.min_replicas} replicas of 1 CPU and {gpus:g} GPUs are asked for, and this "
            f"cluster has room for {room}. Lower --min-replicas or --gpus."
        )
    meter = serve.deployment(Meter, ray_actor_options={"num_cpus": 0}, logging_config=LOGGING)
    endpoint = serve.deployment(
        Endpoint,
        # Half a CPU is reserved, so that a full cluster has room to replace a replica.
        ray_actor_options={"num_cpus": 0.5, "num_gpus": gpus},
        autoscaling_config={
            "min_replicas": config.min_replicas,
            "max_replicas": min(config.replica_limit, room),
            "target_ongoing_requests": 8,
            "look_back_period_s": 10,
            "metrics_interval_s": 2,
            "upscale_delay_s": 3,
            "downscale_delay_s": 120,
        },
        max_ongoing_requests=2 * config.max_queued_requests,  # a batch, and the queue behind it
        max_queued_requests=config.max_queued_requests,
        max_surge_percent=100,
        graceful_shutdown_wait_loop_s=0.5,
        graceful_shutdown_timeout_s=config.max_seconds + 1,
        logging_config=LOGGING,
    )
    pinned = config.model_copy(update={"model": path.uri})
    return endpoint.bind(pinned, key, meter.bind())


@contextlib.contextmanager
def serving(config: ServeConfig, host: str, port: int, address: str | None) -> Iterator[None]:
    folder, _ = read_card(Location.of(config.model))
    _check_teacher(config)
    if not _is_loopback(host) and not os.environ.get(KEY_VARIABLE):
        warn(f"anyone who can reach {host}:{port} can use this model. Set {KEY_VARIABLE}.")
    _check_port(host, port)
    settings = PRIVATE_SETTINGS | {BODY_LIMIT_VARIABLE: str(config.max_body_bytes)}
    shared_ray = ray.is_initialized() or cluster_address(address)
    if config.teacher and cluster_address(address):
        note(f"Replicas read {TEACHER_KEY} from the environment in which their node was started.")
    with changed(os.environ, settings), connect(address):
        if config.gpus != 0:
            check_gpus(bring_up(Capacity.of_cluster(beside_serve=False), wanted=1, least=1))
        check_visible(folder)
        application = build(config.model_dump())
        if others := serve.status().applications:
            raise UserError(
                f"this cluster already serves {', '.join(others)}. Change that with `serve "
                "deploy`, or end it with `serve shutdown`."
            )
        try:
            start_serve(host, port)
            _run(application)
            yield
            serve.delete(APPLICATION)  # it waits for the requests in flight, with the proxy up
        finally:
            if shared_ray:  # a private Ray is about to end anyway, and this would print errors
                serve.shutdown()


def start_serve(host: str, port: int) -> None:
    with contextlib.suppress(TimeoutError):  # the proxy is still starting: see wait_for_proxy
        serve.start(http_options={"host": host, "port": port}, logging_config=LOGGING)


def wait_for_proxy() -> None:
    """Ray waits a fixed 60 s for its HTTP proxy, which is too little on a busy machine."""
    client: Any = _get_global_client()
    deadline = time.monotonic() + 60 * wait_minutes()
    while True:
        with contextlib.suppress(TimeoutError):
            return client.wait_for_proxies_serving()
        if time.monotonic() > deadline:
            raise too_busy(f"Ray's HTTP proxy did not start within {wait_minutes():g} minutes")
        time.sleep(1)


def _run(application: serve.Application) -> None:
    try:
        serve.run(application, name=APPLICATION)
    except TimeoutError:
        note("The model is ready. Waiting for Ray's HTTP proxy, which is slow to start.")
        wait_for_proxy()
    except RuntimeError as error:
        raise RaytstError(f"the model could not be served: {deploy_failure()}") from error


def deploy_failure() -> str:
    """The last line of Serve's message, which ends with the traceback of what failed."""
    status = serve.status().applications[APPLICATION]
    failed = [d.message for d in status.deployments.values() if d.status == "DEPLOY_FAILED"]
    return (failed[0] if failed else status.message).strip().rpartition("\n")[2]


def serve_forever(config: ServeConfig, host: str, port: int, address: str | None) -> None:
    with serving(config, host, port, address):
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        shown = f"[{host}]" if ":" in host else host
        print(f"Serving {Location.of(config.model)} at http://{shown}:{port}", flush=True)
        note("Press Ctrl-C to stop.")
        stop.wait()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_port(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}, port {port}: {os.strerror(abs(error.errno or 0))}. "
            "Choose another --port or --host."
        ) from None
