# A KubeRay job. Build jobs/Dockerfile, then set the image, the bucket and the number of replicas.
#
#   kubectl create secret generic vidgraph-s3 \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f jobs/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vidgraph
spec:
  entrypoint: vidgraph extract s3://BUCKET/videos -o s3://BUCKET/features.zarr --ray auto
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # each retry does only what is missing
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head plans and hands out work, and runs no worker
      template:
        spec:
          containers:
            - name: head
              image: &image vidgraph:latest
              envFrom: &credentials
                - secretRef:
                    name: vidgraph-s3
              resources:
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4 # pre-empted pods are replaced, and their successors are given work
        minReplicas: 1
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  limits: { cpu: "8", memory: 16Gi, nvidia.com/gpu: "1" }
