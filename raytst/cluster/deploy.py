"""Roll a model out on a cluster, where it goes on answering after the job has ended."""

import os
import time
from typing import Any

from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

from raytst.cluster.nodes import no_nodes, wait_minutes
from raytst.cluster.resources import serve_details
from raytst.cluster.runtime import connect
from raytst.cluster.serve import APPLICATION, deploy_failure, start_serve, wait_for_proxy
from raytst.errors import RaytstError
from raytst.serving.app import key_digest
from raytst.serving.config import KEY_VARIABLE
from raytst.storage import Location

# As in jobs/serve.yaml.
FIRST_APPLICATION = {
    "name": APPLICATION,
    "route_prefix": "/",
    "import_path": "raytst.cluster.serve:build",
    "args": {"min_replicas": 1, "max_replicas": 4},
}


def deploy(model: Location, address: str | None) -> str:
    """Returns the URL on the head. An existing endpoint gets the model and keeps its settings."""
    with connect(address):
        if not serve_details():
            start_serve("127.0.0.1", 8000)
        details = serve_details()
        found = {n: a["deployed_app_config"] for n, a in details["applications"].items()}
        if not (ours := found.get(APPLICATION, FIRST_APPLICATION)):
            raise RaytstError(
                f"{model} is trained and not deployed: `raytst serve` is running on this cluster. "
                "End it, and repeat this command with --resume."
            )
        arguments = ours["args"] | {"model": model.uri}
        if key := key_digest(os.environ.get(KEY_VARIABLE)):
            arguments["key_sha256"] = key
        # Serve deletes the applications that a new config leaves out.
        applications = filter(None, (found | {APPLICATION: ours | {"args": arguments}}).values())
        client: Any = _get_global_client()
        client.deploy_apps(ServeDeploySchema(applications=list(applications)))
        _wait_for_rollout(model)
        wait_for_proxy()
        return (
            f"http://127.0.0.1:{details['http_options']['port']}{ours['route_prefix'].rstrip('/')}"
        )


def _wait_for_rollout(model: Location) -> None:
    deadline = time.monotonic() + 60 * wait_minutes()
    while (status := serve.status().applications[APPLICATION]).status != "RUNNING":
        if status.status == "DEPLOY_FAILED":
            raise RaytstError(f"{model} is trained and could not be deployed: {deploy_failure()}")
        if time.monotonic() > deadline:
            raise RaytstError(no_nodes(f"{model} is trained, and found no room to be served"))
        time.sleep(1)
