# A cluster of your own machines. Fill in their addresses and your user. See docs/clusters.md.
#
#   ray up cluster-local.yaml
#   ray job submit -- python jobs/sweep.py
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

file_mounts: {~/raytst: .}
rsync_exclude: [.git, .venv*, /runs]
rsync_filter: [.gitignore]

setup_commands:
  - bash ~/raytst/jobs/setup.sh

head_start_ray_commands:
  - ray stop
  - >-
    cd ~/raytst && RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=raytst.serving.guard:for_proxy
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    cd ~/raytst && RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=raytst.serving.guard:for_proxy
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
