# An AWS cluster: a CPU head, and GPU workers that scale from zero. See docs/clusters.md.
#
#   ray up cluster.yaml
#   aws iam attach-role-policy --role-name ray-autoscaler-v1 \
#     --policy-arn arn:aws:iam::aws:policy/AmazonSSMReadOnlyAccess    # once: for resolve:ssm below
#   ray dashboard cluster.yaml    # in another terminal: a tunnel to the head
#   ray job submit --address http://localhost:8265 -- python jobs/sweep.py --serve
#
# Every node must see the run folder. Here the head shares ~/raytst/runs with the workers over
# NFS, so results live on the head's disk: fetch them with `ray rsync-down` before `ray down`.
# To keep them in S3 instead, submit with --out s3://BUCKET/runs/NAME. docs/clusters.md has the
# rights that the nodes then need.

cluster_name: raytst
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk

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

# The cluster's security group lets only its own nodes reach the NFS port.
head_setup_commands:
  - bash ~/raytst/jobs/setup.sh head boto3  # the autoscaler calls AWS through boto3
  - sudo apt-get update && sudo apt-get install -y nfs-kernel-server
  - mkdir -p ~/raytst/runs
  - echo "$HOME/raytst/runs *(rw,sync,no_subtree_check)" | sudo tee /etc/exports && sudo exportfs -ra
worker_setup_commands:
  - bash ~/raytst/jobs/setup.sh worker
  - sudo apt-get update && sudo apt-get install -y nfs-common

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
    mkdir -p ~/raytst/runs && (mountpoint -q ~/raytst/runs ||
    sudo mount -t nfs -o lookupcache=none,actimeo=1 $RAY_HEAD_IP:$HOME/raytst/runs ~/raytst/runs)
  - >-
    ulimit -n 65536; cd ~/raytst &&
    RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=raytst.serving.guard:for_proxy
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
