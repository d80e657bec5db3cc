# One run as a KubeRay RayJob: kubectl apply -f examples/cluster/kuberay.yaml
#
# It needs the KubeRay operator, an image with Algatross installed in place of `algatross:local`,
# and a PersistentVolumeClaim named `runs`. The driver runs on the head, which alone mounts that.
apiVersion: v1
kind: ConfigMap
metadata:
  name: algatross-config
data:
  run.yml: |
    extends: example:simple_tag/moaim
    experiment_name: tag
    log_dir: /runs
    ray: {address: auto}
    retention: {last: 3, every_epochs: 50}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: algatross
spec:
  entrypoint: algatross train /config/run.yml --resume
  backoffLimit: 3  # If the head is lost, a new cluster goes on from the last checkpoint.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: algatross:local
              resources:
                limits: {cpu: 2, memory: 4Gi}
              volumeMounts:
                - {name: config, mountPath: /config}
                - {name: runs, mountPath: /runs}
          volumes:
            - {name: config, configMap: {name: algatross-config}}
            - {name: runs, persistentVolumeClaim: {claimName: runs}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: algatross:local
                resources:
                  limits: {cpu: 3, memory: 4Gi}
