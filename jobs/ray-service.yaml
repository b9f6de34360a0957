# The endpoint on KubeRay. GPU workers come and go with its replicas. See docs/clusters.md.
#
#   kubectl create secret generic raytst --from-literal=api-key=KEY
#   kubectl apply -f jobs/ray-service.yaml
#
# To roll out another model, or to roll back, change `model` and apply again.

apiVersion: ray.io/v1
kind: RayService
metadata:
  name: raytst
spec:
  serveConfigV2: |
    applications:
      - name: raytst
        route_prefix: /
        import_path: raytst.cluster.serve:build
        args:
          model: /shared/runs/sweep
          min_replicas: 1
          max_replicas: 4
  rayClusterConfig:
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
                - name: RAYTST_API_KEY
                  valueFrom:
                    secretKeyRef: {name: raytst, key: api-key}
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
