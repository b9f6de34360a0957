# A cluster of your own machines. Fill in their addresses and your user. See docs/clusters.md.
#
#   ray up cluster-local.yaml
#   ray dashboard cluster-local.yaml    # in another terminal: a tunnel to the head
#   ray job submit --address http://localhost:8265 -- python jobs/sweep.py --serve
#
# Each machine needs SSH, rsync and Python 3.11 or later. With workers, all must see the run
# folder: mount shared storage at ~/raytst/runs, or submit with --out s3://BUCKET/runs/NAME.

cluster_name: raytst

provider:
  type: local
  head_ip: 127.0.0.1
  worker_ips: []

auth:
  ssh_user: ubuntu
  # ssh_private_key: ~/.ssh/id_ed25519

# Each is named, since `ray up` reads every file under a mount, excluded or not.
file_mounts:
  ~/raytst/raytst: raytst
  ~/raytst/jobs: jobs
  ~/raytst/pyproject.toml: pyproject.toml
  ~/raytst/README.md: README.md
rsync_exclude: [__pycache__]

# The head writes down what it installed, and every worker installs those versions.
cluster_synced_files: [~/raytst-versions.txt]
setup_commands: []  # Ray's default installs a nightly
head_setup_commands:
  - bash ~/raytst/jobs/setup.sh head
worker_setup_commands:
  - bash ~/raytst/jobs/setup.sh worker

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; cd ~/raytst &&
    RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=raytst.serving.guard:for_proxy
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; cd ~/raytst &&
    RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=raytst.serving.guard:for_proxy
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
