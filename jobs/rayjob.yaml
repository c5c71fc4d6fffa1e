# A job for KubeRay 1.5.1 or later. Build jobs/Dockerfile, then set the image, the bucket and
# maxReplicas.
#
#   kubectl create secret generic vidgraph-s3 \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f jobs/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vidgraph
spec:
  # Bad videos do not fail the job. Without sh, the submitter's pod would run what follows &&.
  entrypoint: >-
    sh -c 'vidgraph extract s3://BUCKET/videos -o s3://BUCKET/features.zarr
    --ray auto --device cuda --allow-failures && vidgraph compact s3://BUCKET/features.zarr'
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # each retry does only what is missing
  rayClusterSpec:
    rayVersion: "2.61.0" # the image's
    enableInTreeAutoscaling: true
    authOptions: # an older KubeRay does not know this; without it, any pod can use the cluster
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
        replicas: 1 # more are asked for while work waits, and pre-empted pods are replaced
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  limits: { cpu: "8", memory: 16Gi, nvidia.com/gpu: "1" }
