# GPU workers for Isaac Lab, under KubeRay 1.6 or later. Set `image` to your own push of simgate-isaac.
# KubeRay makes a random token, in the secret `simgate`. The runner needs it in RAY_AUTH_TOKEN, and in params.yaml:
#   rollout: {engine: isaaclab, ray: "ray://simgate-head-svc:10001", workers: 4}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: simgate
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  # Long enough to last from one stage of a run to the next.
  autoscalerOptions: {idleTimeoutSeconds: 600}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        containers:
          - name: head
            image: &image registry.example/simgate-isaac:0.1.0
            env:
              # Ray's client server forks for each client, which can crash in gRPC's fork handlers.
              - {name: GRPC_ENABLE_FORK_SUPPORT, value: "0"}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          # Every node must have the same kind of GPU, so select one if the cluster has several.
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              resources:
                requests: {cpu: "4", memory: 24Gi, nvidia.com/gpu: 1}
                limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: 1}
