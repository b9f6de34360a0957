# serve deploy jobs/serve.yaml
#
# `jobs/sweep.py --serve` does this for its winner. Where this file is deployed, it changes only
# the model. To roll out a model by hand, or to roll back, change `model` and deploy again. If the
# new folder is broken the deployment fails, and the old model goes on serving.

http_options:
  host: 127.0.0.1  # 0.0.0.0 opens the port to the network: set RAYTST_API_KEY first
  port: 8000

applications:
  - name: raytst
    route_prefix: /
    import_path: raytst.cluster.serve:build
    # The key is read from the environment in which the head was started, or from here:
    # runtime_env: {env_vars: {RAYTST_API_KEY: ...}}
    args:
      # A path that every node can see, or a URI. A relative one starts where the head did.
      model: runs/sweep
      min_replicas: 1
      max_replicas: 4
