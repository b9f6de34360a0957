# A sweep on KubeRay, with GPU workers that scale from zero. See docs/clusters.md.
#
#   kubectl apply -f jobs/ray-job.yaml

apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raytst-sweep
spec:
  # With --resume, a job that is submitted again goes on where it was.
  entrypoint: python /home/ray/raytst/jobs/sweep.py /shared/corpus.csv --out /shared/runs/sweep --resume
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 600}
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          securityContext: &user {runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: head
              image: &image REGISTRY/raytst:TAG
              env: &env
                # KubeRay tells Ray's nodes nothing of the groups, so this repeats maxReplicas.
                - {name: RAYTST_MAX_GPUS, value: "4"}
              resources:
                requests: {cpu: "4", memory: 12Gi}
                limits: {cpu: "4", memory: 12Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: raytst}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env: *env
                resources:
                  requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "3", memory: 12Gi, nvidia.com/gpu: 1}
                volumeMounts: *mounts
            volumes: *volumes
